"""The coefficients along a path of strengths."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from sksg.estimators.base import BaseSG
from sksg.estimators.fit import Call, Given

_N_ALPHAS = 50


def regularization_path(
    estimator: Any, X: Any, y: Any, alphas: Any = None, *, sample_weight: Any = None
) -> Bunch:
    """Fit a linear model at a series of strengths, each from the one before. `estimator` is left as it is.

    Parameters
    ----------
    estimator : SGClassifier or SGRegressor
        Gives the loss, the penalty, the solver and `tol`. Its `alpha` and `cv` are not used.
    X, y, sample_weight
        As for `fit`.
    alphas : array-like, int or None, default=None
        The strengths, or how many. None takes 50. They are then evenly spaced in their logarithm.
        With L1 they start at the weakest
        that empties the model and fall a thousandfold, or a hundredfold on fewer rows than features. With L2
        alone they run from 1,000 to 1e-4 times that start.

    Returns
    -------
    path : Bunch
        `alphas`, from strong to weak; `coefs` and `intercepts`, with a `coef_` and an `intercept_` for each;
        `feature_scales`; and `feature_names` and `classes`, or None.

    Examples
    --------
    >>> from sksg import SGRegressor, regularization_path
    >>> path = regularization_path(SGRegressor(penalty="l1"), [[1.0], [2.0], [3.0]], [2.0, 4.0, 6.0])
    >>> path.coefs[[0, -1]].round(2)
    array([[0.],
           [2.]])
    """
    if not isinstance(estimator, BaseSG):
        raise TypeError(
            f"regularization_path takes an SGClassifier or an SGRegressor; got {type(estimator).__name__}. "
            "For a pipeline, pass its last step and the transformed X."
        )
    if estimator.penalty is None or np.size(estimator.hidden_layer_sizes) or estimator.early_stopping:
        raise ValueError("regularization_path needs a linear model with a penalty, and no early_stopping.")
    if alphas is None or (isinstance(alphas, int | np.integer) and alphas > 0):
        alphas = int(alphas or _N_ALPHAS)
    else:
        alphas = np.atleast_1d(alphas)
        numbers = alphas.ndim == 1 and len(alphas) and alphas.dtype.kind in "iuf"
        if not (numbers and 0 <= alphas.min() <= alphas.max() < np.inf):
            raise ValueError("alphas must be a count, or a list of finite numbers of which none is negative.")
        alphas = np.sort(alphas.astype(np.float64))[::-1]
    own = clone(estimator.__class__(**estimator.get_params(deep=False) | {"alpha": 1.0, "cv": None}))
    call = Call(own, Given(X, y, sample_weight), streaming=False)
    alphas, models, scales, fit = call.along_path(alphas)
    coefs, intercepts = zip(*models, strict=True)
    return Bunch(
        alphas=alphas,
        coefs=np.array([own._shaped(coef) for coef in coefs]),
        intercepts=np.array(intercepts),
        feature_scales=scales,
        feature_names=getattr(fit, "feature_names_in_", None),
        classes=getattr(fit, "classes_", None),
    )
