"""Running `goso-models` in a process that does not get to finish. They fork from one that has imported torch."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["goso_models.reproduce.api", "torch._inductor.config"])


class Command:
    """Started at once. `prepare`, a function of this module with its arguments, runs in it first."""

    def __init__(self, arguments, prepare=(), **environment):
        self._errors = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        given = list(map(str, arguments)), prepare, os.environ | environment, self._errors.name
        self.process = _PROCESSES.Process(target=_run, args=given)
        self.process.start()

    def end(self):
        """Its exit status and what it wrote to standard error."""
        self.process.join(300)
        self.process.kill()
        with self._errors:
            errors = self._errors.read()
        assert "Traceback" not in errors, errors
        return self.process.exitcode, errors


def killed_writing(pattern, *arguments, after=0):
    """As by `kill -9`, just before a file like `pattern` takes its place. Every step saves a checkpoint."""
    status, errors = Command(arguments, (_kill_at, pattern, after)).end()
    assert status == -signal.SIGKILL, errors


def with_no_room(*arguments, most_bytes=4000):
    """The line that the command must end with."""
    status, errors = Command(arguments, (_limit_files, most_bytes)).end()
    message = errors.splitlines()[-1]
    assert status == 1 and message.startswith("Error:") and "too large" in message, errors
    return message


def _run(arguments, prepare, environment, errors):
    import torch

    from goso_models.cli import main

    os.setsid()  # so that a test can signal it as a terminal would
    os.environ.update(environment)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)
    if prepare:
        prepare[0](*prepare[1:])
    main(arguments)


def _kill_at(pattern, after):
    from goso_models.training import loop

    loop.CHECKPOINT_SECONDS, replace, matches = 0, Path.replace, itertools.count()

    def replace_or_die(partial, target):
        if target.match(pattern) and next(matches) == after:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(partial, target)

    Path.replace = replace_or_die


def _limit_files(most_bytes):
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
