"""What the solvers that take many small steps share: the order of rows, the batch size, safe steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_flag
from sksg.core.problem import Array, Problem
from sksg.core.sampler import Sampler
from sksg.core.sweep import Estimate, Length, Memory, Sweep, Update
from sksg.formulas.penalties import soft_threshold
from sksg.solvers.base import Epoch, Run, Solver

Triple = tuple[float, float, float]


@inlined
def plain_step(
    w: float, g: float, a: float, b: float, step: float, l1: float, t: int, travel: float, constants: tuple
) -> Triple:
    return w - step * g, a, b


@inlined
def proximal_step(
    w: float, g: float, a: float, b: float, step: float, l1: float, t: int, travel: float, constants: tuple
) -> Triple:
    return soft_threshold(w - step * g, step * l1), a, b


def proximal(problem: Problem) -> Update:
    """Return the update of the variance-reduced methods: a gradient step, then any soft-threshold."""
    return (
        Update(proximal_step, idle="rests") if problem.l1 else Update(plain_step, idle="rests", linear=True)
    )


def modest_batch(problem: Problem) -> int:
    """Return a batch that spreads the cost of a square root per weight, yet leaves many steps an epoch."""
    return min(32, max(1, problem.n_rows // 64))


def sampled_smoothness(problem: Problem, size: int, mean: float, largest: float) -> float:
    """Bound the mean loss's curvature from `size` rows, and the mean and largest of all rows' own."""
    if size >= problem.n_rows:
        return problem.smoothness()
    # The second term covers stiff rows that the sample misses.
    return min(mean, problem.smoothness(Sampler(0).subset(problem.n_rows, size)) + largest / size)


class Pool(NamedTuple):
    """The rows that one epoch visits, and the smoothness of their terms."""

    rows: Array
    importance: Array | None = None
    largest: float = np.nan
    mean: float = np.nan
    largest_unsplit: float = np.nan


def balanced_pool(problem: Problem) -> Pool:
    """Split each stiff row into copies of smaller weight, so that a few rows do not dictate the step.

    The objective is unchanged, no term is over three times as stiff as the mean, and an epoch grows
    by less than half.
    """
    rows, bounds = np.arange(problem.n_rows, dtype=np.uint32), problem.row_smoothness()
    mean, largest = float(bounds.mean()), float(bounds.max())
    if not np.isfinite(mean):
        raise ValueError("The rows of X are too large to square in float64. Use standardize=True.")
    # The margin keeps a row at exactly twice the mean whole, however the scaler rounds.
    unit = 2.000001 * mean
    if largest <= unit:
        return Pool(rows, None, largest, mean, largest)
    copies = np.maximum(np.ceil(bounds / unit), 1)
    rows = np.repeat(rows, copies.astype(np.intp))
    importance = len(rows) / problem.n_rows / copies
    return Pool(rows, importance, float((bounds * importance).max()), mean, largest)


@dataclass(eq=False, repr=False, kw_only=True)
class SweepSolver(Solver):
    """A method whose epoch is a sweep with an update formula.

    Parameters
    ----------
    replace : bool, default=False
        Draw rows independently, with replacement, instead of reshuffling them every epoch.
    """

    passes = "between sweeps"

    replace: bool = False

    def check(self) -> None:
        check_flag("replace", self.replace)

    def automatic_batch(self, problem: Problem) -> int:
        """Return what `batch_size="auto"` stands for."""
        return 1

    def batch_size(self, problem: Problem, run: Run) -> int:
        size = run.batch_size or max(self.automatic_batch(problem), problem.least_batch())
        return min(size, problem.n_rows)

    def smoothness(self, problem: Problem, run: Run) -> float:
        """Return the expected smoothness of one batch's objective."""
        pool, size = self._pool(problem, run), self.batch_size(problem, run)
        largest, whole = pool.largest, pool.mean
        if run.streaming:
            # A chunk may be one unusually mild row.
            count, mean = run.state.get("rows_measured", 0), run.state.get("mean_smoothness", 0.0)
            mean += (pool.mean - mean) * problem.n_rows / (count + problem.n_rows)
            run.state.update(rows_measured=count + problem.n_rows, mean_smoothness=mean)
            largest, whole = max(largest, mean), max(whole, mean)
        elif size > 1:
            whole = sampled_smoothness(problem, max(2000, 4 * size), whole, pool.largest_unsplit)
        return largest / size + whole * (1 - 1 / size) + problem.l2

    def sweeps(
        self,
        problem: Problem,
        run: Run,
        update: Update,
        estimate: Estimate = None,
        *,
        length: Length | None = None,
        n_steps: int | None = None,
    ) -> Iterator[Epoch]:
        """Yield epochs of `n_steps` steps, or of one pass."""
        size, pool, state, pace = self.batch_size(problem, run), self._pool(problem, run), run.state, run.pace
        count = len(pool.rows) if n_steps is None else n_steps * size
        while not count:
            yield Epoch(problem.value(run.x), float(pace.peek(1, size)[0]), size)
        state.update({name: problem.zeros() for name in "ab"[: update.n_states] if name not in state})
        memory = Memory(state.get("a"), state.get("b"), state.get("t", 0), state.get("travel", 0.0))
        memory.length = pace.memory.get("length", pace.eta0)
        sweep = problem.sweeper(
            Sweep(run.x, update, memory, size, estimate, run.average, pool.importance, length)
        )
        while True:
            steps = pace.peek(-(-count // size), size)
            if run.average:
                run.average.skip = max(0, (run.average_from - run.rows_seen - 1) // size)
            outcome = sweep(self.order(problem, run, pool.rows, count), steps)
            state["t"], state["travel"] = memory.t, memory.travel
            pace.t += outcome.steps
            run.rows_seen += outcome.rows
            step = steps.item(0)
            if length and length.searches:
                step = pace.memory["length"] = memory.length
            yield Epoch(outcome.loss + problem.penalty(run.x), step, size)

    def _pool(self, problem: Problem, run: Run) -> Pool:
        if "pool" not in run.scratch:
            published = Pool(np.arange(problem.n_rows, dtype=np.uint32))
            run.scratch["pool"] = published if run.step_is_given else balanced_pool(problem)
        return run.scratch["pool"]

    def order(self, problem: Problem, run: Run, rows: Array, count: int) -> Array:
        """Return `count` of these rows, in the order of their visits."""
        if self.replace:
            return rows[run.sampler.with_replacement(len(rows), count)]
        if run.shuffle:
            return problem.laps(rows, count, run.sampler)
        return rows if count == len(rows) else np.resize(rows, count)
