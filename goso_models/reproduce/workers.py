"""A pool of processes that never outlive the command. It imports no torch, so a worker is tied to it from the start."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection, wait

from goso_bench.errors import GosoError


def in_workers[Item, Out](work: Callable[[Item], Out], items: Iterable[Item], count: int) -> Iterator[Out]:
    """Results as they finish. The first failure ends all the workers at once."""
    context = multiprocessing.get_context("spawn")
    lifeline, our_end = context.Pipe(duplex=False)
    # Our end closes first, or else when this process dies, however it dies.
    with lifeline, ProcessPoolExecutor(count, context, _hold_on_to, (lifeline,)) as pool, our_end:
        try:
            for future in as_completed([pool.submit(work, item) for item in items]):
                yield future.result()
        except BrokenProcessPool:
            raise GosoError(
                "A job's process was killed, perhaps for lack of memory. Repeat the command with fewer --jobs."
            ) from None


def _hold_on_to(lifeline: Connection) -> None:
    def exit_when_it_closes() -> None:
        wait([lifeline])
        os._exit(1)

    # After a Ctrl-C of its own, a worker would take up the next job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_it_closes, daemon=True).start()
