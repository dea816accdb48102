"""Sharing many small pieces of work among a CPU's cores."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import torch


def for_each[Piece](work: Callable[[Piece], None], pieces: Iterable[Piece], device: torch.device) -> None:
    """On a CPU each core takes whole pieces. Splitting every small operation among them keeps them waiting instead."""
    waiting, threads = deque(pieces), torch.get_num_threads()
    if device.type != "cpu" or not 1 < threads <= len(waiting):
        for piece in waiting:
            work(piece)
        return
    mixed, dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")

    def lane() -> None:
        torch.get_num_threads()  # A thread's first call would otherwise undo the next line.
        torch.set_num_threads(1)
        with torch.no_grad(), torch.autocast("cpu", dtype, enabled=mixed):
            while (piece := take()) is not None:
                work(piece)

    def take() -> Piece | None:
        with suppress(IndexError):
            return waiting.popleft()
        return None

    with ThreadPoolExecutor(threads) as pool:
        try:
            for finished in as_completed([pool.submit(lane) for _ in range(threads)]):
                finished.result()
        finally:
            waiting.clear()
            pool.shutdown()
            torch.set_num_threads(threads)
