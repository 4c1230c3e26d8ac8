"""Report a fit to scikit-learn's callbacks: one task, with a subtask per epoch."""

from collections.abc import Callable
from typing import Any

Attributes = Callable[[], dict[str, Any]]


class Watch:
    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._given = {"estimator": estimator, "X": X, "y": y}
        self._given["metadata"] = None if sample_weight is None else {"sample_weight": sample_weight}
        self._context = estimator._init_callback_context(max_subtasks=estimator.max_iter)
        self._context.call_on_fit_task_begin(**self._given)

    def epoch(self, attributes: Attributes) -> bool:
        """Return whether a callback asks to stop. `attributes` builds the model, if one wants it."""
        context = self._context.subcontext("epoch").call_on_fit_task_begin(**self._given)
        return bool(context.call_on_fit_task_end(**self._given, reconstruction_attributes=attributes))

    def end(self, attributes: Attributes) -> None:
        self._context.call_on_fit_task_end(**self._given, reconstruction_attributes=attributes)
