"""A thread map that holds only a few items at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def core_count() -> int:
    return os.process_cpu_count() or 1


def thread_map[Item, Out](
    work: Callable[[Item], Out], items: Iterable[Item], threads: int | None = None
) -> Iterator[Out]:
    """Like `map`, in order."""
    threads = threads or min(core_count(), 8)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=2 * threads)
