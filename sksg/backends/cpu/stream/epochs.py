"""Run a stream over the rows of a linear problem, for `fit`."""

from typing import Any

import numpy as np

from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.cpu.passes.reader import EMPTY
from sksg.backends.cpu.stream.learner import OnlineLearner, Settings
from sksg.backends.cpu.stream.transfer import StartingModel
from sksg.core.problem import Array
from sksg.core.scaling import Scaler, Units


class OnlineSweeper:
    """The stream reads raw rows, with the problem's units for its penalty, and targets in standard units."""

    def __init__(
        self, problem: CpuPasses, x: Array, rate: float, memory: float, state: dict[str, Any]
    ) -> None:
        data, width = problem.data, problem.X.shape[1]
        self._problem, self._x, self._state = problem, x, state
        self._units = problem.units or Units(np.zeros(width), np.ones(width))
        self._targets, self._weights = np.array(data.targets), np.array(data.weights)
        outputs = data.shape.outputs or 1
        labels = (np.arange(outputs) if outputs > 1 else np.array([-1, 1])) if problem.has_labels else None
        settings = Settings(
            loss=problem.loss,
            parameter=data.loss_parameters,
            penalty=problem.penalty,
            fit_intercept=bool(data.bias),
            standardize=False,
            rate=rate,
            memory=memory,
            labels=labels,
            factors=problem.units.factor if problem.units else EMPTY,
        )
        if "stream" in state:
            self._stream = OnlineLearner(**state["stream"])
            if np.allclose(self._model(), x, rtol=1e-9, atol=1e-12):
                self._stream.configure(settings)
                return
        saved = problem.to_portable(x)
        coef = saved[:-outputs].reshape(width, outputs).T * self._units.factor
        given = StartingModel(
            coef, saved[-outputs:] - coef @ self._units.centre, Scaler(), 0, np.zeros(outputs)
        )
        self._stream = OnlineLearner.start(problem.X, outputs, settings, given if x.any() else None)

    def __call__(self, order: Array) -> float:
        problem = self._problem
        loss = self._stream.learn(problem.X, self._targets, self._weights, np.array(problem.physical(order)))
        self._stream.commit()
        problem.evaluations += len(order)
        self._x[:], self._state["stream"] = self._model(), self._stream.saved()
        return loss

    def _model(self) -> Array:
        (coef, intercept), units = self._stream.coefficients(), self._units
        return self._problem.from_portable(
            np.append((coef / units.factor).T, intercept + coef @ units.centre)
        )
