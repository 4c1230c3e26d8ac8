"""Plot the history of fits, and paths of strengths. Needs Matplotlib: `pip install sksg[plot]`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksg.core.checks import check_choice

_NAMED_CURVES, _MOST_CURVES = 10, 500  # Matplotlib has ten colours.


def plot_history(
    estimators: Any,
    x: str = "passes",
    y: str = "objective",
    *,
    optimum: float | None = None,
    ax: Any = None,
    **style: Any,
) -> Any:
    """Overlay the histories of fitted estimators, and return the Matplotlib axes.

    Parameters
    ----------
    estimators : estimator, list of them, or dict from label to estimator
        A pipeline stands for its last step, and a search for its best estimator.
    x, y : str, default="passes" and "objective"
        Keys of `history_`, such as "seconds" and "validation_loss".
    optimum : float or None, default=None
        If given, plot the distance of `y` above it, on a logarithmic scale.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    **style
        Passed to `Axes.plot`.
    """
    from matplotlib import pyplot

    if isinstance(estimators, Mapping):
        fits = [(str(label), _unwrapped(fit)) for label, fit in estimators.items()]
    else:
        several = isinstance(estimators, Iterable) and not hasattr(estimators, "fit")
        fits = _labelled([_unwrapped(fit) for fit in (estimators if several else [estimators])])
    if not fits:
        raise ValueError("plot_history needs at least one fitted estimator.")
    for label, fit in fits:
        check_choice(f"For {label}, x", x, fit.history_)
        check_choice(f"For {label}, y", y, fit.history_)

    ax = ax or pyplot.subplots(layout="constrained")[1]
    for label, fit in fits:
        values = fit.history_[y] if optimum is None else fit.history_[y] - optimum
        ax.plot(
            fit.history_[x],
            values,
            **{"label": _as_text(label), "marker": "." if len(values) == 1 else ""} | style,
        )
    name = y.replace("_", " ")
    ax.set(xlabel=x.replace("_", " "), ylabel=name if optimum is None else f"{name} above the optimum")
    if optimum is not None:
        ax.set_yscale("log", nonpositive="mask")
    ax.legend()
    return ax


def plot_path(path: Any, *, ax: Any = None, **style: Any) -> Any:
    """Draw the held-out loss or the coefficients against `alpha`, and return the Matplotlib axes.

    Parameters
    ----------
    path : fitted estimator, its `path_`, or the result of `regularization_path`
        A pipeline stands for its last step, and a search for its best estimator. Coefficients are drawn
        times their features' scales, so that they can be compared, and the ten largest are named.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    **style
        Passed to `Axes.plot`.
    """
    from matplotlib import pyplot

    fit = _unwrapped(path) if hasattr(path, "fit") else None
    if fit and not hasattr(fit, "path_"):
        raise ValueError(
            "This fit did not search for alpha, so it has no path_. Fit with alpha='auto' and solver='auto', "
            "or use regularization_path."
        )
    path = fit.path_ if fit else path
    if not hasattr(path, "keys") or not ("coefs" in path or "loss" in path):
        raise TypeError(
            "plot_path takes a fitted estimator, its path_, or the result of regularization_path."
        )
    ax = ax or pyplot.subplots(layout="constrained")[1]
    if "coefs" in path:
        _draw_coefficients(path, ax, style)
    else:
        ax.plot(path["alpha"], path["loss"], **{"marker": "o"} | style)
        ax.set(ylabel="estimated held-out loss")
        if fit:
            ax.axvline(fit.alpha_, color="grey", linestyle=":", label=f"alpha_ = {fit.alpha_:.2g}")
    ax.set(xlabel="alpha", xscale="log")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(**{"loc": "upper left", "bbox_to_anchor": (1, 1)} if "coefs" in path else {})
    return ax


def _draw_coefficients(path: Any, ax: Any, style: dict[str, Any]) -> None:
    width = len(path["feature_scales"])
    curves = (path["coefs"] * path["feature_scales"]).reshape(len(path["alphas"]), -1)
    sizes = np.abs(curves).max(axis=0)
    largest = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_CURVES)]
    for rank, place in enumerate(largest):
        output, j = divmod(int(place), width)
        name = f"x{j}" if path["feature_names"] is None else str(path["feature_names"][j])
        if curves.shape[1] > width:
            name += f", target {output}" if path["classes"] is None else f", class {path['classes'][output]}"
        own = {"label": _as_text(name)} if rank < _NAMED_CURVES else {"color": "lightgrey", "zorder": 1}
        ax.plot(path["alphas"], curves[:, place], **own | style)
    ax.set(ylabel="coefficient times its feature's scale")


def _as_text(label: str) -> str:
    """Matplotlib reads dollars as mathematics, and hides labels that start with an underscore."""
    label = label.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + label if label.startswith("_") else label


def _labelled(fits: list[Any]) -> list[tuple[str, Any]]:
    """Name each fit by the parameters in which the fits differ, or else by its solver."""
    given = [{name: repr(value) for name, value in fit.get_params(deep=False).items()} for fit in fits]
    names = [name for name in (given[0] if given else ()) if len({each.get(name) for each in given}) > 1]
    labels = [", ".join(f"{name}={each.get(name)}" for name in names) for each in given]
    return [(label or type(fit.solver_).__name__, fit) for label, fit in zip(labels, fits, strict=True)]


def _unwrapped(estimator: Any) -> Any:
    check_is_fitted(estimator)
    if isinstance(estimator, Pipeline):
        return _unwrapped(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _unwrapped(estimator.best_estimator_)
    if not hasattr(estimator, "history_"):
        raise TypeError(f"{type(estimator).__name__} has no history_. Pass SGClassifier or SGRegressor fits.")
    return estimator
