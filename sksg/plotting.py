"""Plot the history of fits. Needs Matplotlib: `pip install sksg[plot]`."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksg.core.checks import check_choice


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
        # Matplotlib reads dollars as mathematics, and hides labels that start with an underscore.
        label = label.replace("$", r"\$")
        label = "\N{ZERO WIDTH SPACE}" + label if label.startswith("_") else label
        ax.plot(
            fit.history_[x], values, **{"label": label, "marker": "." if len(values) == 1 else ""} | style
        )
    name = y.replace("_", " ")
    ax.set(xlabel=x.replace("_", " "), ylabel=name if optimum is None else f"{name} above the optimum")
    if optimum is not None:
        ax.set_yscale("log", nonpositive="mask")
    ax.legend()
    return ax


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
