"""Cut kernel work into pieces: short enough to answer Ctrl-C, and shared among threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Event

from sksg.backends.cpu.rows.blas import blas_threads, cores, thread_count

Pieces = Iterator[tuple[int, int]]

_WORK_PER_PIECE = 2**24  # Multiply-adds; some tens of milliseconds at most.
_WORK_PER_THREAD = 2**20  # Less does not repay waking a thread.


def piece_length(work_per_item: float) -> int:
    return max(1, int(_WORK_PER_PIECE / work_per_item))


def share_out[Result](
    task: Callable[[Pieces], Result],
    n_items: int,
    work_per_item: float,
    n_jobs: int | None,
    setup: float = 0,
    length: int = 0,
    uses_blas: bool = False,
) -> list[Result]:
    """Run `task` once per thread, over that thread's `(start, end)` pieces of `range(n_items)`.

    `setup` is the work that each further thread adds. `length` fixes the size of a piece.
    """
    length = length or piece_length(work_per_item)
    n_threads = min(n_items, int(n_items * work_per_item / (_WORK_PER_THREAD + setup)))
    n_threads = min(n_threads, thread_count(n_jobs)) if n_threads > 1 else 1
    if n_threads == 1:
        return [task((start, min(start + length, n_items)) for start in range(0, n_items, length))]
    stop = Event()

    def pieces(thread: int) -> Pieces:
        first, last = n_items * thread // n_threads, n_items * (thread + 1) // n_threads
        for start in range(first, last, length):
            if not stop.is_set():
                yield start, min(start + length, last)

    def in_pool(thread: int) -> Result:
        with blas_threads(1 if uses_blas else None):  # Some libraries keep their limit per thread.
            return task(pieces(thread))

    others = [_pool(os.getpid()).submit(in_pool, thread) for thread in range(1, n_threads)]
    try:
        return [task(pieces(0)), *(future.result() for future in others)]
    finally:
        stop.set()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. A forked child has none of its parent's."""
    return ThreadPoolExecutor(cores(), "sksg")
