"""Report a fit to scikit-learn's callbacks: one task, with a subtask per epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sksg.backends import is_lazy
from sksg.estimators.forms import Model

_KNOWN_IN_ADVANCE = ("classes_", "n_features_in_", "feature_names_in_")


class CallbackReporter:
    def __init__(self, estimator: Any, X: Any, y: Any, weights: Any) -> None:
        weighted = weights is not None and not np.isscalar(weights)
        data = (
            {}
            if is_lazy(X)
            else {"X": X, "y": y, "metadata": {"sample_weight": weights} if weighted else None}
        )
        self._given = {"estimator": estimator, **data}
        self._context = estimator._init_callback_context(max_subtasks=estimator.max_iter)
        self._context.call_on_fit_task_begin(**self._given)

    def epoch(self, draft: Any, model: Callable[[], Model]) -> bool:
        """Return whether a callback asks to stop. The model is built only if one wants it."""

        def attributes() -> dict[str, Any]:
            holder = type(draft)(**draft.get_params(deep=False))
            holder._hold(model())
            # scikit-learn sets these on a copy of the estimator, in which no earlier fit may remain.
            known = {name: vars(draft)[name] for name in _KNOWN_IN_ADVANCE if name in vars(draft)}
            return {"__dict__": vars(holder) | known}

        context = self._context.subcontext("epoch").call_on_fit_task_begin(**self._given)
        return bool(context.call_on_fit_task_end(**self._given, reconstruction_attributes=attributes))

    def end(self, draft: Any) -> None:
        fitted = {name: value for name, value in vars(draft).items() if "callback" not in name}
        self._context.call_on_fit_task_end(**self._given, reconstruction_attributes={"__dict__": fitted})
