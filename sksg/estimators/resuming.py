"""Take up the state of an earlier call as a `Run`, and put a finished run by for the next."""

from typing import Any

import numpy as np

from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.sweep import Average
from sksg.estimators.measuring import SETTLED
from sksg.estimators.plan import Plan
from sksg.estimators.progress import Progress, alpha_key, converted
from sksg.estimators.sample import Sample
from sksg.fitting.driver import Outcome
from sksg.schedules import Schedule
from sksg.schedules.base import Pace
from sksg.solvers import Run

_LEAST_LOSS_SHARE = 0.02  # A perfect fit must not leave a stream with huge steps.
_LINEAR_FLOOR, _NETWORK_FLOOR = 1e-10, 1e-2  # Shares of the baseline, below which `tol` is absolute.


def resumed(plan: Plan, sample: Sample) -> Run:
    """Return a run with as much of the earlier state as still holds."""
    p, method, problem, scaler = plan.parameters, plan.method, sample.problem, sample.scaler
    earlier = plan.earlier or Progress(scaler=scaler, x=np.empty(0), seed=plan.seed)
    schedule = method.schedule or method.solver.default_schedule(
        problem, method.eta0 is not None, plan.streaming
    )
    solver_key, schedule_key = _keys(plan, schedule)
    same_solver = solver_key == earlier.solver_key and not plan.start
    same_schedule = schedule_key == earlier.schedule_key and not plan.start

    def carried(x: Array) -> Array:
        return problem.from_portable(plan.form.carried_over(x, earlier, scaler, plan.streaming))

    def taken_up(state: dict[str, Any]) -> dict[str, Any]:
        return converted(state, problem.from_portable, problem.n_parameters)

    if plan.start:
        x = problem.from_portable(plan.form.from_user(scaler, plan.start))
    elif plan.earlier:
        x = carried(earlier.x if p.average else earlier.model)
    else:
        x = problem.start(plan.seed)
    memory = taken_up(earlier.schedule_memory) if same_schedule else {"factor": 1.0}
    # After another solver, a decaying step goes on as if it had seen those rows, and so refines.
    steps = earlier.steps if solver_key[:1] == earlier.solver_key[:1] else earlier.rows_seen
    run = Run(
        x,
        Pace(schedule, method.eta0 or 1.0, memory, steps),
        Sampler(earlier.seed, earlier.draws),
        batch_size=method.batch_size,
        shuffle=p.shuffle,
        step_is_given=method.eta0 is not None,
        schedule_is_default=method.schedule is None,
        streaming=plan.streaming,
        rows_in_stream=sample.n_rows - sample.dataset.n_rows,
        state=taken_up(earlier.solver_state) if same_solver else {},
        cache=dict(earlier.cache) if same_solver and not plan.streaming else {},
        rows_seen=earlier.rows_seen,
        tol=plan.tolerance(problem),
        baseline=sample.baseline,
        ceiling=sample.ceiling,
        earlier_objective=plan.earlier_objective,
        floor=_NETWORK_FLOOR if method.hidden else _LINEAR_FLOOR,
    )
    if "travel" in run.state and method.alpha is None and problem.l1:
        # The L1 owed so far is this times the strength, which falls in a stream.
        run.state["travel"] *= method.penalty.times(earlier.alpha).l1 / problem.l1
    if p.average:
        run.average, run.average_from = Average(problem.zeros()), int(p.average)
        if earlier.average is not None and not plan.start:
            run.average = Average(carried(earlier.average) * earlier.n_averaged, earlier.n_averaged)
    return run


def progress_after(sample: Sample, run: Run, outcome: Outcome, alpha: float) -> Progress:
    plan, problem, n_rows = sample.plan, sample.problem, sample.n_rows
    solver_key, schedule_key = _keys(plan, run.pace.schedule)
    averaged = run.average.count if run.average else 0
    from_nothing = plan.streaming and not plan.start and (not plan.earlier or plan.earlier.young)
    return Progress(
        scaler=sample.scaler,
        x=problem.to_portable(run.x),
        average=problem.to_portable(outcome.model) if averaged else None,
        n_averaged=averaged,
        alpha=alpha,
        alpha_key=alpha_key(plan.parameters.loss, plan.method.penalty),
        alpha_source="given"
        if plan.method.alpha is not None
        else "auto"
        if plan.parameters.cv is None
        else "cv",
        seed=run.sampler.seed,
        draws=run.sampler.draws,
        steps=run.pace.t,
        rows_seen=max(run.rows_seen, n_rows),
        solver_key=solver_key,
        solver_state=converted(run.state, problem.to_portable, problem.n_parameters),
        schedule_key=schedule_key,
        schedule_memory=converted(run.pace.memory, problem.to_portable, problem.n_parameters),
        n_rows=n_rows,
        young=from_nothing and n_rows < SETTLED,
        weight=sample.weight,
        baseline=sample.baseline,
        experience=np.full(plan.n_outputs, n_rows * _squared_slope(plan, outcome, sample.baseline)),
        cache=run.cache if plan.parameters.warm_start and not plan.streaming else {},
    )


def _keys(plan: Plan, schedule: Schedule) -> tuple[list[Any], list[Any]]:
    """Return the settings under which the solver's state holds, and those for the schedule's."""
    p, method = plan.parameters, plan.method
    solver_key = [*_settings(method.solver), p.loss, method.penalty.l1, bool(p.standardize)]
    return solver_key, [*solver_key, *_settings(schedule), method.penalty.l2, method.eta0, plan.streaming]


def _settings(component: Any) -> list[str]:
    return [type(component).__name__, *(f"{name}={value}" for name, value in sorted(vars(component).items()))]


def _squared_slope(plan: Plan, outcome: Outcome, baseline: float) -> float:
    """Estimate the rows' mean squared slope, from that of the all-zero model and the loss since."""
    left = outcome.history["objective"][-1:].sum() / (baseline or 1.0)
    return min(max(float(left), _LEAST_LOSS_SHARE), 1.0) / (1 if plan.regression else max(4, plan.n_outputs))
