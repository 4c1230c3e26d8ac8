"""The estimators' parameters: their defaults, their checks, and what they resolve to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksg import schedules
from sksg.core.checks import check_choice, check_flag, check_number
from sksg.core.penalty import Penalty
from sksg.estimators.splits import check_cv_parameter
from sksg.formulas.activations import ACTIVATIONS
from sksg.formulas.losses import LOSSES, Loss
from sksg.inputs.arrays import MAX_ROWS
from sksg.schedules import LineSearch, Schedule
from sksg.solvers import GD, SGD, Newton, Solver, auto, registry

NOISY_TOLERANCE = 1e-3
PLAIN_ALPHA = 1e-4  # scikit-learn's, for `alpha="auto"` where no standard units or linear model guide it.
AUTOMATIC_WIDTH = 0.1  # `epsilon="auto"`, in the target's standard units.


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    """What both estimators take. `sksg.estimators.docstrings` describes each."""

    loss: str
    penalty: str | None = "l2"
    alpha: float | str = "auto"
    cv: Any = None
    l1_ratio: float | None = 0.15
    epsilon: float | str = "auto"
    quantile: float = 0.5
    fit_intercept: bool = True
    standardize: bool = True
    hidden_layer_sizes: Any = ()
    activation: str = "relu"
    solver: str | Solver = "auto"
    learning_rate: str | float | Schedule = "auto"
    eta0: float | str = "auto"
    power_t: float = 0.5
    batch_size: int | str = "auto"
    shuffle: bool = True
    average: bool | int = False
    max_iter: int = 1000
    tol: float | str | None = "auto"
    n_iter_no_change: int = 5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    warm_start: bool = False
    exact_history: bool = False
    backend: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0


class Method(NamedTuple):
    """The parameters that needed resolving."""

    loss: Loss
    loss_parameter: float | None
    """In the target's units. None for `AUTOMATIC_WIDTH`."""
    alpha: float | None
    """None where the data is to decide."""
    penalty: Penalty
    """At `alpha`, or else at 1."""
    solver: Solver
    schedule: Schedule | None
    """None for the solver's default."""
    eta0: float | None
    batch_size: int | None
    hidden: tuple[int, ...]
    job: auto.Job | None = None
    """What `solver="auto"` went by."""

    def searches_alpha(self, p: Parameters) -> bool:
        """Return whether a fresh `fit` chooses the strength by its held-out loss."""
        return self.alpha is None and self.solver.chooses_alpha and p.tol is not None

    def suited_to(self, X: Any) -> Method:
        """Let `solver="auto"` take account of another form of the same matrix."""
        if not self.job:
            return self
        job = self.job._replace(
            shape=(X.shape[0], X.shape[1], self.job.shape[2]), sparse=hasattr(X, "indptr")
        )
        return self._replace(solver=auto.choose(job), job=job)


def resolve(p: Parameters, streaming: bool, X: Any, n_outputs: int, other_backend: str) -> Method:
    """Check in combination what `check_each` has checked. `other_backend` names any but the CPU's."""
    loss = LOSSES[p.loss].for_outputs(n_outputs)
    parameter = getattr(p, loss.parameter) if isinstance(loss.parameter, str) else loss.parameter
    parameter, (schedule, eta0) = None if isinstance(parameter, str) else float(parameter), _step_rule(p)
    batch_size = None if isinstance(p.batch_size, str) else int(p.batch_size)
    hidden, job = _hidden_sizes(p.hidden_layer_sizes), None
    alpha = _alpha(p, plain=bool(hidden) or not p.standardize or isinstance(schedule, schedules.Optimal))
    penalty = Penalty.named(p.penalty, 1.0 if alpha is None else alpha, p.l1_ratio)
    if isinstance(p.solver, Solver):
        solver = _twin(p.solver)
    elif p.solver == "auto" and isinstance(schedule, schedules.StochasticArmijo):
        solver = SGD()
    elif p.solver == "auto":
        averages = p.average and not (streaming and p.average is True)  # A stream's own solver averages.
        wants_sgd, sparse = bool(schedule or eta0 or batch_size or averages), hasattr(X, "indptr")
        one_go = p.max_iter >= 100 and p.tol is not None and not p.warm_start
        job = auto.Job(
            network=bool(hidden),
            loss=loss,
            penalty=penalty,
            wants_sgd=wants_sgd,
            streaming=streaming,
            early_stopping=p.early_stopping and not streaming,
            one_go=one_go,
            shape=(X.shape[0], X.shape[1], n_outputs),
            sparse=sparse,
            row_by_row=not other_backend,
        )
        solver = auto.choose(job)
    else:
        solver = registry.BY_NAME[p.solver]()
    solver.check()
    method = Method(loss, parameter, alpha, penalty, solver, schedule, eta0, batch_size, hidden, job)
    _check_combination(method, other_backend)
    if X.shape[0] > MAX_ROWS and not isinstance(solver, Newton | GD):
        raise ValueError(
            f"{type(solver).__name__} takes at most {MAX_ROWS} rows. Use solver='newton' or 'gd'."
        )
    return method


def check_each(p: Parameters, losses: tuple[str, ...]) -> None:
    check_choice("loss", p.loss, losses)
    check_choice("penalty", p.penalty, ("l2", "l1", "elasticnet", None))
    check_choice("activation", p.activation, tuple(ACTIVATIONS))
    check_choice("backend", p.backend, ("auto", "numpy", "cupy"))
    if not isinstance(p.solver, Solver):
        check_choice("solver", p.solver, ("auto", *registry.BY_NAME))
    check_number("alpha", p.alpha, also=("auto",))
    check_cv_parameter(p.cv)
    check_number("l1_ratio", p.l1_ratio, "[0, 1]", also=(None,))
    check_number("epsilon", p.epsilon, "(0, inf)" if p.loss == "huber" else "[0, inf)", also=("auto",))
    check_number("quantile", p.quantile, "(0, 1)")
    check_number("eta0", p.eta0, "(0, inf)", also=("auto",))
    check_number("power_t", p.power_t, "(-inf, inf)")
    check_number("batch_size", p.batch_size, "[1, inf)", integer=True, also=("auto",))
    check_number("max_iter", p.max_iter, "[1, inf)", integer=True)
    check_number("tol", p.tol, also=("auto", None))
    check_number("n_iter_no_change", p.n_iter_no_change, "[1, inf)", integer=True)
    check_number("validation_fraction", p.validation_fraction, "(0, 1)")
    check_number("n_jobs", p.n_jobs, "(-inf, inf)", integer=True, also=(None,))
    if p.n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Use None or -1 for all cores, or a number of threads.")
    for name in ("fit_intercept", "standardize", "shuffle", "early_stopping", "warm_start", "exact_history"):
        check_flag(name, getattr(p, name))
    for name in ("average", "verbose"):
        if not isinstance(getattr(p, name), bool | np.bool_):
            check_number(name, getattr(p, name), integer=True)
    if not isinstance(p.random_state, np.random.RandomState | np.random.Generator):
        check_number("random_state", p.random_state, "[0, 9e18]", integer=True, also=(None,))


def _alpha(p: Parameters, plain: bool) -> float | None:
    if p.penalty is None:
        return 0.0
    return (PLAIN_ALPHA if plain else None) if isinstance(p.alpha, str) else float(p.alpha)


def _hidden_sizes(given: Any) -> tuple[int, ...]:
    sizes = tuple(given) if isinstance(given, list | tuple) or np.ndim(given) == 1 else (given,)
    for size in sizes:
        check_number("Each of hidden_layer_sizes", size, "[1, inf)", integer=True)
    return tuple(map(int, sizes))


def _step_rule(p: Parameters) -> tuple[Schedule | None, float | None]:
    rule, eta0 = p.learning_rate, None if isinstance(p.eta0, str) else float(p.eta0)
    if isinstance(rule, Schedule):
        schedule = _twin(rule)
    elif isinstance(rule, str):
        if rule in ("pa1", "pa2"):
            raise ValueError(
                f"learning_rate={rule!r} is not supported. The truncated steps of solver='aprox' "
                "generalise the passive-aggressive ones."
            )
        check_choice("learning_rate", rule, ("auto", *schedules.BY_NAME))
        if rule == "auto":
            return None, eta0
        on_batches = isinstance(p.solver, SGD) or p.solver in ("auto", "sgd")
        schedule = schedules.BY_NAME["stochastic_armijo" if rule == "armijo" and on_batches else rule]()
    else:
        check_number("learning_rate", rule, "(0, inf)")
        if eta0 is not None:
            raise ValueError(
                f"learning_rate={rule!r} and eta0={eta0!r} both give the step. Keep one, or name a "
                "schedule in learning_rate."
            )
        return schedules.Constant(), float(rule)
    tol = NOISY_TOLERANCE if p.tol is None or isinstance(p.tol, str) else p.tol
    alpha = PLAIN_ALPHA if isinstance(p.alpha, str) else p.alpha
    inherited = {"power_t": p.power_t, "alpha": alpha, "n_iter_no_change": p.n_iter_no_change, "tol": tol}
    inherited["anneal"] = eta0 is None
    for name, value in inherited.items():
        if name in schedule.inherits and getattr(schedule, name) is None:
            setattr(schedule, name, value)
    schedule.check()
    return schedule, eta0


def _check_combination(method: Method, other_backend: str) -> None:
    solver, schedule = method.solver, method.schedule

    def refuse(what: str, able: Any) -> None:
        if not able(solver):
            names = ", ".join(repr(name) for name, cls in sorted(registry.BY_NAME.items()) if able(cls))
            raise ValueError(f"{type(solver).__name__} cannot use {what}. Set solver to one of: {names}.")

    if method.hidden:
        refuse("hidden_layer_sizes", lambda s: s.takes_networks)
    if other_backend:
        refuse(other_backend, lambda s: not s.row_by_row)
    if isinstance(schedule, LineSearch):
        refuse(f"learning_rate={schedule!r}", lambda s: isinstance(schedule, s.searches))
    if schedule or method.eta0:
        refuse("eta0 or learning_rate", lambda s: s.takes_step)
    if schedule and not isinstance(schedule, schedules.Constant):
        refuse(f"learning_rate={schedule!r}", lambda s: s.takes_schedule)
    if method.batch_size:
        refuse("batch_size", lambda s: s.takes_batches)
    refuse(f"loss={method.loss.name!r}", lambda s: s.takes_loss(method.loss))
    if method.penalty.l1:
        refuse("an L1 penalty", lambda s: s.takes_l1)
    if isinstance(schedule, LineSearch) and not method.loss.has_optimum:
        raise ValueError(
            f"No line search can lower loss={method.loss.name!r} from its start. Use learning_rate='auto'."
        )
    if isinstance(schedule, schedules.Exact) and method.penalty.l1:
        raise ValueError("learning_rate='exact' cannot handle an L1 penalty. Use learning_rate='armijo'.")


def _twin(original: Any) -> Any:
    """Copy a solver or schedule, so that a fitted model is not changed by a later `set_params`."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin
