"""The record of a fit, one entry per epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import numpy as np

from sksg.compiling.jit import Kernel
from sksg.core.problem import Array, Problem

History = dict[str, Array]

STREAM_ENTRIES = 1000


def _clock() -> float:
    """Return seconds from a clock that stands still while kernels compile."""
    return perf_counter() - Kernel.seconds


class Recorder:
    """Collects entries, and keeps the cost of looking on out of `passes` and `seconds`."""

    def __init__(self, problem: Problem, verbose: bool) -> None:
        self._problem, self._verbose = problem, verbose
        self._start = _clock()
        self._entries: list[dict[str, float]] = []

    @contextmanager
    def uncounted(self, timed: bool = False) -> Iterator[None]:
        start, evaluations = _clock(), self._problem.evaluations
        yield
        self._problem.evaluations = evaluations
        if not timed:
            self._start += _clock() - start

    def add(self, objective: float, **others: float) -> None:
        passes, seconds = self._problem.evaluations / self._problem.n_rows, _clock() - self._start
        self._entries.append({"objective": objective, "passes": passes, "seconds": seconds, **others})
        if self._verbose:
            show(len(self._entries), self._entries[-1])

    def history(self) -> History:
        names = (
            self._entries[0] if self._entries else ("objective", "passes", "seconds", "step", "sample_size")
        )
        return {name: np.array([entry[name] for entry in self._entries]) for name in names}


def show(number: int, entry: dict[str, float]) -> None:
    """Print an entry so that successive ones form columns."""
    forms = {"objective": "<12.7g", "validation_loss": "<12.7g", "passes": "<7.1f", "seconds": "<8.3f"}
    fields = (
        f"{name} {value:{forms.get(name, '<9.3g' if value % 1 else '<9.8g')}}"
        for name, value in entry.items()
    )
    print(f"{number:4d}:", " ".join(fields).rstrip(), flush=True)


def continued(earlier: History, latest: History) -> History:
    """Append a stream's latest call to its history, which keeps the last 1,000 entries."""
    n_earlier, n_latest = len(earlier["objective"]), len(latest["objective"])
    joined = {}
    for name in earlier | latest:
        old = earlier[name] if name in earlier else np.full(n_earlier, np.nan)
        new = latest[name] if name in latest else np.full(n_latest, np.nan)
        if name in ("passes", "seconds") and n_earlier:
            new = new + old[-1]
        joined[name] = np.concatenate([old, new])[-STREAM_ENTRIES:]
    return joined
