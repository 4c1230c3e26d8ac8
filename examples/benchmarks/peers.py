"""Other libraries' estimators, set up to minimise sksg's objective. Those not installed are left out."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from sklearn import linear_model as linear
from sklearn import svm

MANY = 100_000
Peers = dict[str, Callable[[float], Any]]


class Task(NamedTuple):
    loss: str
    alpha: float
    l1_ratio: float = 0.0


def peers(task: Task, shape: tuple[int, int], n_outputs: int, is_sparse: bool) -> Peers:
    """Return, by name, functions from a tolerance to an estimator."""
    found = _scikit_learn(task, shape, n_outputs, is_sparse)
    for name, build in (("cyanure", _cyanure), ("skglm", _skglm), ("glum", _glum), ("snapml", _snapml)):
        if find_spec(name) and (peer := build(task, shape, n_outputs)):
            found[name] = peer
    return found


def _scikit_learn(task: Task, shape: tuple[int, int], n_outputs: int, is_sparse: bool) -> Peers:
    (n, d), (loss, alpha, ratio) = shape, task
    narrow = ["newton-cholesky"] if d * n_outputs <= 8000 and not ratio else []

    def each(kind: Any, solvers: list[str], **given: Any) -> Peers:
        return {
            s: partial(lambda s, tol: kind(solver=s, tol=tol, max_iter=MANY, **given), s) for s in solvers
        }

    if loss == "log_loss":
        solvers = ["saga"] if ratio else [*narrow, "lbfgs", "newton-cg", "sag", "saga"]
        # liblinear penalises the intercept, less so the larger its feature is.
        solvers[1:1] = ["liblinear"] if n_outputs == 1 and ratio in (0, 1) else []
        return each(
            linear.LogisticRegression, solvers, alpha=alpha * n, l1_ratio=ratio, intercept_scaling=100
        )
    if loss == "poisson":
        return {} if ratio else each(linear.PoissonRegressor, [*narrow, "lbfgs"], alpha=alpha)
    if loss == "hinge":
        given = {"C": 1 / (alpha * n), "loss": "hinge", "max_iter": 10 * MANY}
        return {
            f"LinearSVC/{size}": partial(
                lambda size, tol: svm.LinearSVC(tol=tol, intercept_scaling=size, **given), size
            )
            for size in (1, 10)
        }
    if not ratio:
        return each(
            linear.Ridge, ["lsqr", "sparse_cg"] if is_sparse else ["cholesky", "lsqr"], alpha=alpha * n
        )
    given = {"alpha": alpha, "l1_ratio": ratio, "max_iter": MANY, "precompute": not is_sparse and n > d}
    return {"ElasticNet": lambda tol: linear.ElasticNet(tol=tol, **given)}


def _cyanure(task: Task, shape: tuple[int, int], n_outputs: int) -> Any:
    (loss, alpha, ratio), module = task, import_module("cyanure.estimators")
    given: dict[str, Any] = {
        "fit_intercept": True,
        "max_iter": 5000,
        "verbose": False,
        "duality_gap_interval": 5,
    }
    given |= (
        {"penalty": "l2", "lambda_1": alpha} if not ratio else {"penalty": "l1", "lambda_1": alpha * ratio}
    )
    given |= {"penalty": "elasticnet", "lambda_2": alpha * (1 - ratio)} if 0 < ratio < 1 else {}
    if loss == "log_loss":
        name = "logistic" if n_outputs == 1 else "multiclass-logistic"
        return lambda tol: module.Classifier(loss=name, tol=tol, **given)
    return loss == "squared_error" and (lambda tol: module.Regression(tol=tol, **given))


def _skglm(task: Task, shape: tuple[int, int], n_outputs: int) -> Any:
    (loss, alpha, ratio), module = task, import_module("skglm")
    kind = {"log_loss": module.SparseLogisticRegression, "squared_error": module.ElasticNet}.get(loss)
    return (
        kind and ratio and n_outputs == 1 and (lambda tol: kind(alpha, l1_ratio=ratio, tol=tol, max_iter=500))
    )


def _glum(task: Task, shape: tuple[int, int], n_outputs: int) -> Any:
    family = {"log_loss": "binomial", "squared_error": "normal", "poisson": "poisson"}.get(task.loss)
    given = {"family": family, "alpha": task.alpha, "l1_ratio": task.l1_ratio}
    kind = import_module("glum").GeneralizedLinearRegressor
    return family and n_outputs == 1 and shape[1] <= 8000 and (lambda tol: kind(gradient_tol=tol, **given))


def _snapml(task: Task, shape: tuple[int, int], n_outputs: int) -> Any:
    (loss, alpha, ratio), module = task, import_module("snapml")
    names = {
        "log_loss": "LogisticRegression",
        "squared_error": "LinearRegression",
        "hinge": "SupportVectorMachine",
    }
    if loss not in names or n_outputs > 1 or ratio not in (0, 1):
        return None
    given = {"regularizer": alpha * shape[0], "fit_intercept": True, "intercept_scaling": 10.0, "n_jobs": 2}
    given |= {} if loss == "hinge" else {"penalty": "l1" if ratio else "l2", "dual": not ratio}
    return lambda tol: getattr(module, names[loss])(tol=tol, max_iter=5000, **given)
