"""Choose the form of X, and the backend, with which a linear model trains soonest on the CPU."""

from dataclasses import replace

import numpy as np

from sksg.backends import ARRAYS, ARRAYS_AND_SWEEPS, compressed, suits_arrays
from sksg.core.dataset import Dataset
from sksg.estimators.narrowing import narrowed
from sksg.estimators.plan import Plan
from sksg.inputs.arrays import as_matrix
from sksg.solvers import registry


def repacked(plan: Plan, dataset: Dataset, held_out: Dataset | None) -> tuple[Plan, Dataset, Dataset | None]:
    """Hand a small X to array code. Leave out a dense one's zeros, or a sparse one's empty columns."""
    method, X, start = plan.method, dataset.X, plan.start
    # A user's class may depend on the layout, and an online table has lines only for columns that occur.
    foreign = not all(registry.is_built_in(type(part)) for part in (method.solver, method.schedule) if part)
    if foreign or method.hidden or method.solver.online:
        return plan, dataset, held_out
    height = max(X.shape[0], held_out.X.shape[0] if held_out else 0)
    # Kinks take many line searches, at which kernels are quicker at any size.
    small = method.loss.smooth and suits_arrays(height, X.shape[1], plan.n_outputs)
    dense = all(isinstance(each.X, np.ndarray) for each in (dataset, held_out) if each)
    if small and dense and method.solver.passes == "between sweeps" and not plan.streaming:
        return replace(plan, backend=ARRAYS_AND_SWEEPS), dataset, held_out
    if small and method.solver.passes == "few":
        held_out = held_out and replace(held_out, X=ARRAYS.adopt(held_out.X))
        return replace(plan, backend=ARRAYS), replace(dataset, X=ARRAYS.adopt(X)), held_out
    matrix = compressed(X) if method.solver.same_on_csr(method.penalty.l1) and not plan.streaming else None
    if matrix is None:
        if not (found := narrowed(X, plan.n_outputs, plan.earlier, start)):
            return plan, dataset, held_out
        matrix, form = found
        earlier = plan.earlier and form.narrow(plan.earlier)
        plan = replace(plan, form=form, earlier=earlier, start=start and (start[0][:, form.used], start[1]))
        if held_out and held_out.X is not X:
            held_out = replace(held_out, X=as_matrix(held_out.X[:, form.used], "X_val"))
    if held_out and held_out.X is X:
        held_out = replace(held_out, X=matrix)
    return replace(plan, method=method.suited_to(matrix)), replace(dataset, X=matrix), held_out
