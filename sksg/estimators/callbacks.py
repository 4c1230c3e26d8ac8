"""Report a fit to scikit-learn's callbacks: one task, with a subtask per epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from sksg.backends import is_lazy
from sksg.estimators.forms import Model

_KNOWN_IN_ADVANCE = ("classes_", "n_features_in_", "feature_names_in_")


class CallbackReporter:
    def __init__(
        self, estimator: Any, data: tuple[Any, Any, Any], validation: tuple[Any, Any, Any] | None
    ) -> None:
        X, y, weights = (None, None, None) if is_lazy(data[0]) else data
        metadata = _routed(estimator, None if np.isscalar(weights) else weights, validation or (None,) * 3)
        self._begin, self._end = (
            {"estimator": estimator, "X": X, "y": y, "metadata": metadata.get(f"on_fit_task_{hook}", {})}
            for hook in ("begin", "end")
        )
        self._context = estimator._init_callback_context(max_subtasks=estimator.max_iter)
        self._context.call_on_fit_task_begin(**self._begin)

    def epoch(self, draft: Any, model: Callable[[], Model]) -> bool:
        """Return whether a callback asks to stop. The model is built only if one wants it."""

        def attributes() -> dict[str, Any]:
            holder = type(draft)(**draft.get_params(deep=False))
            holder._hold(model())
            # scikit-learn sets these on a copy of the estimator, in which no earlier fit may remain.
            known = {name: vars(draft)[name] for name in _KNOWN_IN_ADVANCE if name in vars(draft)}
            return {"__dict__": vars(holder) | known}

        context = self._context.subcontext("epoch").call_on_fit_task_begin(**self._begin)
        return bool(context.call_on_fit_task_end(**self._end, reconstruction_attributes=attributes))

    def end(self, draft: Any) -> None:
        fitted = {name: value for name, value in vars(draft).items() if "callback" not in name}
        self._context.call_on_fit_task_end(**self._end, reconstruction_attributes={"__dict__": fitted})


def _routed(estimator: Any, weights: Any, validation: tuple[Any, Any, Any]) -> Any:
    """Return, by hook, the metadata that the callbacks ask for."""
    if not get_config()["enable_metadata_routing"]:
        return estimator._get_manual_callback_params(weights)
    given = zip(("sample_weight", "X_val", "y_val", "sample_weight_val"), (weights, *validation), strict=True)
    return process_routing(estimator, "fit", **{name: value for name, value in given if value is not None})[
        "callback"
    ]
