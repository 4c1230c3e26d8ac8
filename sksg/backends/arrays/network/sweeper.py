"""A network's sweep: a loop over batches, in Python, around matrix products and a few fused kernels."""

from typing import Any

import numpy as np

from sksg.backends.arrays.network.problem import NetworkProblem
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.sweep import Recursive, Sweep, SweepResult, Table

MAX_TABLE = 2**32  # Bytes.


class SweepingNetwork(NetworkProblem):
    def _sweeper(self, sweep: Sweep, importances: Array) -> NetworkSweeper:
        return NetworkSweeper(self, sweep, importances)


class NetworkSweeper:
    """On a GPU, only a `Length` rule and SARAH+ wait for the device within a sweep."""

    def __init__(self, problem: NetworkProblem, sweep: Sweep, importances: Array) -> None:
        xp, estimate = problem.device.xp, sweep.estimate
        self._problem, self._sweep, self._xp, self._importances = problem, sweep, xp, xp.asarray(importances)
        self._host = sweep.vectors()
        self._gradient = xp.zeros(len(sweep.x), problem.dtype)
        self._other = xp.zeros(len(sweep.x) if estimate or sweep.length else 0, problem.dtype)
        self._into = [problem.shape.split(each) for each in (self._gradient, self._other) if len(each)]
        self._unused = xp.zeros(1)
        if isinstance(estimate, Table):
            self._fill_table(estimate)

    def __call__(self, order: Array, steps: Array) -> SweepResult:
        problem, (_, update, memory, size, estimate, average, _, length) = self._problem, self._sweep
        own: Any = {
            name: None if host is None else self._xp.asarray(host) for name, host in self._host.items()
        }
        x, layers, loss = own["x"], problem.shape.split(own["x"]), self._xp.zeros(1)
        reference = None if own["reference"] is None else problem.shape.split(own["reference"])
        step = problem.passes.kernels.stepper(update, x, own["a"], own["b"], problem.penalty)
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        if isinstance(estimate, Table):
            turns = (problem.device.get(order[::size]).argsort(kind="stable") % len(self._blocks)).tolist()
            batches = [self._blocks[turn] for turn in turns]
        self._norms, self._trial_rows, first_move, taken, visited = 0.0, 0, None, 0, 0
        for rows, rate in zip(batches, np.broadcast_to(steps, len(batches)).tolist(), strict=True):
            before, share = float(loss[0]) if length else 0.0, self._share(rows)
            problem.learn(layers, rows, self._importances, share, loss, self._into[0])
            if reference:
                problem.learn(reference, rows, self._importances, share, self._unused, self._into[1])
            direction = self._estimate(own, turns[taken] if isinstance(estimate, Table) else 0)
            if length:
                rate = self._choose_length(x, rows, rate, float(loss[0]) - before)
            memory.t, memory.travel, taken, visited = (
                memory.t + 1,
                memory.travel + rate,
                taken + 1,
                visited + len(rows),
            )
            step(direction, rate, memory.t, memory.travel)
            if average and taken > average.skip:
                own["total"] += x
            if isinstance(estimate, Recursive) and estimate.shrinkage is not None:
                move = float((difference := x - own["reference"]).dot(difference)) / rate**2
                first_move = move if first_move is None else first_move
                if move <= estimate.shrinkage * first_move:
                    break
        for name, host in self._host.items():
            if own[name] is not host:
                host[:] = problem.device.get(own[name])
        if average:
            average.note(taken)
        return SweepResult(taken, visited, float(loss[0]) / taken, self._norms, self._trial_rows)

    def _share(self, rows: Array) -> float:
        """SAGA's blocks differ by a row, yet all rows must count alike."""
        return (
            len(self._blocks) / self._problem.n_rows
            if isinstance(self._sweep.estimate, Table)
            else 1 / len(rows)
        )

    def _estimate(self, own: dict[str, Any], block: int) -> Array:
        """Turn the batch's gradient into the direction of the step."""
        estimate, gradient, other = self._sweep.estimate, self._gradient, self._other
        if estimate is None:
            return gradient
        if isinstance(estimate, Table):
            other[...] = self._table[block]
            self._table[block] = gradient
        gradient -= other
        if isinstance(estimate, Recursive):
            # The step adds L2 at the iterate, so the running estimate leaves it out.
            own["mean"] += gradient
            own["reference"][...] = own["x"]
            return own["mean"]
        self._xp.add(gradient, own["mean"], other)
        if isinstance(estimate, Table):
            gradient /= len(self._blocks)
            own["mean"] += gradient
        return other

    def _choose_length(self, x: Array, rows: Array, offered: float, loss: float) -> float:
        problem, memory, rule = self._problem, self._sweep.memory, self._sweep.length
        assert rule

        def value(point: Array, loss: float) -> float:
            return loss + problem.penalty.smooth_value(point)

        whole = problem.add_l2(self._gradient.copy(), x)
        here, squared, trials = value(x, loss), float(whole.dot(whole)), 0
        size, done = rule.formula(memory.length, offered, here, squared, here, trials, rule.constants)
        while not done:
            self._other[...], trials, total = x - size * whole, trials + 1, self._xp.zeros(1)
            problem.learn(self._into[1], rows, self._importances, 1 / len(rows), total, None)
            tried = value(self._other, float(total[0]))
            size, done = rule.formula(size, offered, here, squared, tried, trials, rule.constants)
        self._norms, self._trial_rows = self._norms + squared**0.5, self._trial_rows + trials * len(rows)
        memory.length = size or memory.length
        return float(size)

    def _fill_table(self, table: Table) -> None:
        """Keep one gradient per fixed block of rows."""
        problem, xp, x = self._problem, self._xp, self._sweep.x
        n, shape = problem.n_rows, (-(-problem.n_rows // self._sweep.batch_size), len(x))
        if shape[0] * x.nbytes > MAX_TABLE:
            raise ValueError(
                f"SAGA's table for this network would take {shape[0] * x.nbytes / 2**30:,.1f} GiB, and the "
                f"limit is {MAX_TABLE / 2**30:g}. Raise batch_size, or use solver='svrg', which has no table."
            )
        rows, earlier = problem.physical(Sampler(0).shuffled(np.arange(n))), table.entries[0]
        self._blocks = [rows[n * k // shape[0] : n * (k + 1) // shape[0]] for k in range(shape[0])]
        self._importances = self._importances[:0]
        if isinstance(earlier, xp.ndarray) and (earlier.shape, earlier.dtype) == (shape, x.dtype):
            self._table = earlier.copy()
        else:
            self._table, layers = xp.empty(shape, x.dtype), problem.shape.split(xp.asarray(x))
            for k, block in enumerate(self._blocks):
                problem.learn(
                    layers,
                    block,
                    self._importances,
                    self._share(block),
                    self._unused,
                    problem.shape.split(self._table[k]),
                )
            problem.evaluations += n
        table.entries[0], table.mean[:] = self._table, problem.device.get(self._table.sum(axis=0)) / shape[0]
