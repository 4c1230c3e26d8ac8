"""Libraries that choose their own strength. Each function is named after one, and fits on scaled data."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
from scipy.special import expit
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

FOLDS = 5
WEAKEST = 1e-3  # Of the strength that empties the model, as in scikit-learn. adelie's own 0.1 fits poorly.
Predict = Callable[[np.ndarray], np.ndarray]
"""Gives amounts, or the second class's probabilities."""


def scaled(
    peer: Callable[..., Predict], regression: bool, ratio: float, X: np.ndarray, y: np.ndarray
) -> Predict:
    """`ratio` is the share of L1."""
    scaler, centre, unit = StandardScaler(), *((y.mean(), y.std()) if regression else (0, 1))
    predict = peer(regression, ratio, scaler.fit_transform(X), (y - centre) / unit if regression else y)
    return lambda X: centre + unit * predict(scaler.transform(X))


def adelie(regression: bool, ratio: float, X: np.ndarray, y: np.ndarray) -> Predict:
    library, X = import_module("adelie"), np.asfortranarray(X)
    family = (library.glm.gaussian if regression else library.glm.binomial)(y.astype(float))
    given = {"alpha": ratio, "progress_bar": False}
    state = library.cv.cv_grpnet(X, family, n_folds=FOLDS, seed=0, min_ratio=WEAKEST, **given).fit(
        X, family, **given
    )
    link = np.asarray if regression else expit
    return lambda X: link(X @ state.betas[-1].toarray()[0] + state.intercepts[-1])


def glum(regression: bool, ratio: float, X: np.ndarray, y: np.ndarray) -> Predict:
    given = {"family": "normal" if regression else "binomial", "l1_ratio": ratio, "cv": FOLDS}
    return import_module("glum").GeneralizedLinearRegressorCV(**given).fit(X, y).predict


def celer(regression: bool, ratio: float, X: np.ndarray, y: np.ndarray) -> Predict:
    """Its own cross-validating estimators do not run with this scikit-learn, so this uses their path."""
    path = partial(import_module("celer").celer_path, pb="lasso", l1_ratio=ratio, tol=1e-4)
    alphas = np.abs(y @ X).max() / (len(y) * ratio) * np.geomspace(1, WEAKEST, 100)
    errors = sum(
        np.square(X[test] @ path(X[train], y[train], alphas=alphas)[1] - y[test, None]).sum(axis=0)
        for train, test in KFold(FOLDS).split(X)
    )
    coef = path(X, y, alphas=alphas[[np.argmin(errors)]])[1][:, 0]
    return lambda X: X @ coef


def sklearn(regression: bool, ratio: float, X: np.ndarray, y: np.ndarray) -> Predict:
    return ElasticNetCV(l1_ratio=ratio, cv=FOLDS).fit(X, y).predict


def bbai(regression: bool, ratio: float, X: np.ndarray, y: np.ndarray) -> Predict:
    models = import_module("bbai.glm")
    if regression:
        return models.RidgeRegression().fit(X, y).predict
    model = models.LogisticRegression().fit(X, y)
    return lambda X: model.predict_proba(X)[:, 1]
