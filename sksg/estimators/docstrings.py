"""The estimators' docstrings, with their common parts written once."""

_OBJECTIVE = """\
It minimises `weighted mean loss + alpha * (r |w|_1 + (1 - r) |w|^2 / 2)`, where `r` is 0, 1 or
`l1_ratio` by `penalty`. The intercept is not penalised. No scaler, step size or search over
`alpha` is needed."""

_PARAMETERS = """\
penalty : {"l2", "l1", "elasticnet", None}, default="l2"
alpha : float or "auto", default="auto"
    The strength of the penalty. In a `fit` by "newton" or "sdca" with a `tol`, which the defaults
    are, "auto" searches for the least held-out loss. Other fits, and streams, use a closed form of
    the data's spread and rows. It is 1e-4 with `standardize=False`, with `learning_rate="optimal"`
    and for a network. A warm start keeps `alpha_`.
cv : int, splitter, list of splits or None, default=None
    How that search measures the held-out loss. None estimates the effect of leaving out each row,
    without further fits. Anything else cross-validates, which suits rows that come in groups or in
    time order. It is an error in a fit that does not search, and on Dask input.
l1_ratio : float, default=0.15
    The share of L1 in "elasticnet".
epsilon : float or "auto", default="auto"
    The width of "huber" and of the epsilon-insensitive losses, in the units of `y`. "auto" is 0.1
    times the target's scale, or 0.1 if the target is not standardised. That scale is the standard
    deviation or, for a robust loss with gross targets, that of the bulk.
quantile : float, default=0.5
    The quantile that the regressor's `loss="quantile"` predicts.
fit_intercept : bool, default=True
standardize : bool, default=True
    Train in standard units, so that the units of the data do not matter. X is not copied, and
    `coef_` and predictions are in the units of the data.
hidden_layer_sizes : tuple of int, default=()
    The units of each hidden layer of a multilayer perceptron. An empty tuple makes a linear model.
activation : {"relu", "tanh", "logistic"}, default="relu"
    The hidden layers' activation function.
solver : str or Solver, default="auto"
    A name from `sksg.solvers.available()`, or an object from `sksg.solvers`. "auto" finds the
    optimum with "newton" or "sdca", and streams with "scale_free". It runs "sgd" if a step,
    schedule, batch size or averaging is set, and always "adam" for a network.
learning_rate : str, float or Schedule, default="auto"
    "constant", "invscaling", "optimal", "exponential", "adaptive", "bold_driver", "annealed",
    "armijo", "exact", an object from `sksg.schedules`, or a constant step. With a given `eta0`,
    "auto" is the method's published schedule.
eta0 : float or "auto", default="auto"
    The first step. "auto" derives it from the data.
power_t : float, default=0.5 for the classifier and 0.25 for the regressor
    The exponent of "invscaling".
batch_size : int or "auto", default="auto"
    The rows behind one step.
shuffle : bool, default=True
    Visit the rows in a new random order every epoch.
average : bool or int, default=False
    Predict with the mean of the iterates, from the start or once this many rows have been seen.
max_iter : int, default=1000
    The most epochs that `fit` runs, once `alpha` has been chosen.
tol : float, "auto" or None, default="auto"
    How far above the optimum the objective may end, relative to it. "auto" is 1e-6, or 1e-3 for
    noisy solvers and for losses with a kink. For a network it is the relative fall that ends a
    plateau. None runs all `max_iter` epochs.
n_iter_no_change : int, default=5
    The epochs without a fall of `tol` that make a plateau.
early_stopping : bool, default=False
    Stop on a plateau of the validation loss, and keep the model where that loss was least.
validation_fraction : float, default=0.1
    The share of rows that early stopping sets aside if `fit` gets no `X_val`.
warm_start : bool, default=False
    Let `fit` carry on from the last call: model, solver, schedule and random state.
exact_history : bool, default=False
    Spend a pass per epoch to record the exact objective in `history_`.
backend : {"auto", "numpy", "cupy"}, default="auto"
    Where to train: on the CPU or on a GPU. "auto" follows `X`, as predictions always do.
n_jobs : int or None, default=None
    The threads for whole-sample passes. None follows the limits of joblib and threadpoolctl.
random_state : int, RandomState, Generator or None, default=None
verbose : int, default=0
    Print a line per epoch."""

_ATTRIBUTES = """\
coefs_, intercepts_ : lists of ndarray
    A network's, in place of those two: per layer, (n_inputs, n_units) and (n_units,).
activation_ : str
    The activation that a network was trained with.
alpha_ : float
    The strength that was used; 0 without a penalty.
path_ : dict of arrays
    Only after a search for `alpha`. Per strength that was tried, from strong to weak: "alpha", the
    estimated held-out "loss" in standard units, and "n_nonzero" weights.
feature_scales_ : ndarray of shape (n_features,)
    What the built-in scaler divides each feature by. The penalty is on `coef_` times these.
solver_ : Solver
    The solver that ran.
eta0_ : float
    The first step that it used.
converged_ : bool
    Whether the objective was found to be within `tol` of the optimum; for a network, to have levelled off.
optimality_ : float
    The last measure of the relative gap to the optimum, or NaN if none was taken.
history_ : dict of arrays
    Per epoch: "objective", "passes", "seconds", "step", "sample_size" and, with a validation set,
    "validation_loss". Trust regions record each iteration, and add "radius" and "accepted".
n_iter_ : int
    The epochs of the last call.
t_ : float
    One more than the rows of all epochs so far.
n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features,)
    Only if X had string column names."""

CLASSIFIER = f"""\
A linear classifier or a neural network, trained by a stochastic-gradient method.

{_OBJECTIVE}

Parameters
----------
loss : str, default="log_loss"
    "log_loss" (softmax over three or more classes), or one class against the rest with "hinge",
    "squared_hinge", "modified_huber", "perceptron", "sigmoid_squared", "squared_error", "huber",
    "epsilon_insensitive" or "squared_epsilon_insensitive".
{_PARAMETERS}
class_weight : dict, "balanced" or None, default=None
    A factor on the weight of each class's rows. "balanced" gives all classes the same total.

Attributes
----------
coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
intercept_ : ndarray of shape (1,) or (n_classes,)
classes_ : ndarray of shape (n_classes,)
{_ATTRIBUTES}

Examples
--------
>>> from sksg import SGClassifier
>>> SGClassifier().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]).predict([[2.5]])
array([1])
"""

REGRESSOR = f"""\
A linear regressor or a neural network, trained by a stochastic-gradient method.

{_OBJECTIVE}

Parameters
----------
loss : str, default="squared_error"
    "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive", "quantile" or
    "poisson" (with a log link). Several targets are fitted side by side, and their losses summed.
{_PARAMETERS}

Attributes
----------
coef_ : ndarray of shape (n_features,) for one target, else (n_targets, n_features)
intercept_ : ndarray of shape (1,) or (n_targets,)
{_ATTRIBUTES}

Examples
--------
>>> from sksg import SGRegressor
>>> SGRegressor().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[3.0]]).round(2)
array([7.])
"""
