"""A sweep visits the blocks in turn, and its state travels from one to the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sksg.backends.base.problem import MatrixProblem
from sksg.backends.cluster.sums import BlockSum
from sksg.core.problem import Array
from sksg.core.sweep import Recursive, Sweep, SweepResult, Table


class BlockSweeper:
    def __init__(self, problem: BlockSum, sweep: Sweep) -> None:
        self._problem, self._sweep = problem, sweep

    def __call__(self, order: Array, steps: Array) -> SweepResult:
        problem, sweep, size = self._problem, self._sweep, self._sweep.batch_size
        total, estimate = SweepResult(0, 0, 0.0), sweep.estimate
        for k, rows in problem.by_block(order).items():
            # A block ends in a short batch, so steps go by the rows so far.
            places = (total.rows + np.arange(0, len(rows), size)) // size
            own = sweep._replace(
                importance=None
                if sweep.importance is None
                else sweep.importance[problem.ends[k] : problem.ends[k + 1]]
            )
            own = (
                own._replace(estimate=estimate._replace(entries=estimate.entries[k]))
                if isinstance(estimate, Table)
                else own
            )
            given = own, rows, steps[places] if len(steps) > 1 else steps, problem.n_rows
            ((outcome, after, cost),) = problem.blocks.only([k]).each(_visit, *([part] for part in given))
            _take_up(own, after)
            problem.evaluations += cost
            total = SweepResult(
                *(
                    a + b
                    for a, b in zip(total, outcome._replace(loss=outcome.loss * outcome.rows), strict=True)
                )
            )
            if isinstance(estimate, Recursive) and outcome.rows < len(rows):
                break
        return total._replace(loss=total.loss / total.rows)


def _visit(
    local: MatrixProblem, sweep: Sweep, rows: Array, steps: Array, population: int
) -> tuple[SweepResult, Sweep, int]:
    """Work on a copy, so that a task that is run again gives the same result."""
    own, local.population = _converted(sweep, local.from_portable), population
    outcome = local.sweeper(own)(rows, steps)
    return outcome, _converted(own, local.to_portable)._replace(importance=None), local.evaluations


def _converted(sweep: Sweep, convert: Callable[[Array], Array]) -> Sweep:
    def either(vector: Any) -> Any:
        return None if vector is None else convert(vector)

    estimate: Any = sweep.estimate
    if estimate:
        first = np.array(estimate[0]) if isinstance(estimate, Table) else convert(estimate[0])
        estimate = type(estimate)(first, convert(estimate.mean), *estimate[2:])
    memory = replace(sweep.memory, a=either(sweep.memory.a), b=either(sweep.memory.b))
    average = sweep.average and replace(sweep.average, total=convert(sweep.average.total))
    return sweep._replace(x=convert(sweep.x), memory=memory, estimate=estimate, average=average)


def _take_up(sweep: Sweep, after: Sweep) -> None:
    """Change the sweep's state, in place, to that of its copy."""
    sweep.x[:] = after.x
    for old, new in zip((sweep.estimate or ())[:2], (after.estimate or ())[:2], strict=True):
        old[:] = new
    for holder, source in ((sweep.memory, after.memory), (sweep.average, after.average)):
        for name, value in vars(source).items() if holder else ():
            if isinstance(value, np.ndarray):
                getattr(holder, name)[:] = value
            else:
                setattr(holder, name, value)
