"""Running `goso-bench` in a process that does not get to finish."""

import signal

from tests.generated import files_in, run_python

_MAIN = "\nfrom goso_bench.cli import main; main()"
_KILL = """
import os, signal
os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""
_NO_ROOM = """
import resource, sys
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
"""


def killed_before_renaming(*arguments):
    outcome = run_python(_KILL + _MAIN, *arguments)
    assert outcome.returncode == -signal.SIGKILL, outcome.stderr


def with_no_room(*arguments):
    """The one line that the command must end with."""
    outcome = run_python(_NO_ROOM + _MAIN, *arguments)
    assert outcome.returncode == 1 and "Traceback" not in outcome.stderr, outcome.stderr
    message = outcome.stderr.splitlines()[-1]
    assert message.startswith("Error:") and "too large" in message
    return message


def visible_files(folder):
    return {name: content for name, content in files_in(folder).items() if "/." not in f"/{name}"}
