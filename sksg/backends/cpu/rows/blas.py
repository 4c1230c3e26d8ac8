"""How many threads a call may use, and BLAS's share of them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

cores = cache(cpu_count)
_loaded = cache(ThreadpoolController)

_LOCK = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)
_suspended_limits: list[int] = []
"""For each `serial_blas` under way, the threads that the user allows."""


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None follows the limit that joblib or threadpoolctl put on BLAS."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, cores() + 1 + n_jobs)
    with _LOCK:
        limit = min([cores(), *(library.num_threads for library in _libraries())])
        limit = min(_suspended_limits, default=1) if limit == 1 else limit
    # threadpoolctl cannot read the limit of Apple's Accelerate, which joblib sets for its workers.
    return min(limit, int(os.environ.get("VECLIB_MAXIMUM_THREADS") or 0) or limit)


class blas_threads(AbstractContextManager[None]):
    """Give BLAS this many threads for a while. None leaves it as it is.

    A limit is per thread in MKL. In OpenBLAS it is the process's, and threadpoolctl ignores all threads but
    the first to set it. So a thread restores only what it has itself changed.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._count = n_jobs and thread_count(n_jobs)
        self._changed: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with _LOCK:
            for library in _libraries() if self._count else ():
                if (before := library.num_threads) != self._count:
                    library.set_num_threads(self._count)
                    if library.num_threads != before:
                        self._changed.append((library, before))

    def __exit__(self, *_: object) -> None:
        if self._changed:
            # Leaving an empty limit gives up this thread's claim on OpenBLAS, unless the user's needs it.
            with _LOCK, _no_libraries().limit():
                for library, before in self._changed:
                    library.set_num_threads(before)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread. Its own threads would spin on the cores that kernels need."""
    _suspended_limits.append(allowed := thread_count(None))
    try:
        with blas_threads(1):
            yield
    finally:
        with _LOCK:
            _suspended_limits.remove(allowed)


@cache
def _libraries() -> list[Any]:
    """Return a controller for each BLAS that is loaded. NumPy and SciPy may have one each."""
    return _loaded().select(user_api="blas").lib_controllers


@cache
def _no_libraries() -> Any:
    return _loaded().select(user_api=[])
