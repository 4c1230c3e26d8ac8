"""Cut kernel work into pieces: short enough to answer Ctrl-C, and shared among threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Event, Lock
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
Pieces = Iterator[tuple[int, int]]

_WORK_PER_PIECE = 2**24  # Multiply-adds; some tens of milliseconds at most.
_WORK_PER_THREAD = 2**20  # Less does not repay waking a thread.


def piece_length(work_per_item: float) -> int:
    return max(1, int(_WORK_PER_PIECE / work_per_item))


def share_out(
    task: Callable[[Pieces], Result],
    n_items: int,
    work_per_item: float,
    n_jobs: int | None,
    setup: float = 0,
    length: int = 0,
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

    others = [_pool(os.getpid()).submit(task, pieces(thread)) for thread in range(1, n_threads)]
    try:
        return [task(pieces(0)), *(future.result() for future in others)]
    finally:
        stop.set()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. A forked child has none of its parent's."""
    return ThreadPoolExecutor(_cores(), "sksg")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None follows the limit that joblib or threadpoolctl put on BLAS."""
    if n_jobs is None:
        with _BLAS_LOCK:
            limits = _blas_threads if _blas_users else [library.num_threads for library in _blas()]
            return min([_cores(), *limits])
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling threads. Its own would spin on the cores that kernels need."""
    with _BLAS_LOCK:
        if not _blas_users:
            _blas_threads[:] = [library.num_threads for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _blas_users.append(None)
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _blas_users.pop()
            for library, count in zip(_blas(), _blas_threads, strict=True) if not _blas_users else ():
                library.set_num_threads(count)


def threaded_blas(n_jobs: int | None) -> AbstractContextManager[Any]:
    """Let BLAS have the threads, for work that is mostly matrix products."""
    return (
        nullcontext()
        if n_jobs is None
        else _native_pools().limit(limits=thread_count(n_jobs), user_api="blas")
    )


@cache
def _blas() -> list[Any]:
    return _native_pools().select(user_api="blas").lib_controllers


_BLAS_LOCK = Lock()
_blas_users: list[None] = []
_blas_threads: list[int] = []
_cores = cache(cpu_count)
_native_pools = cache(ThreadpoolController)
