"""Choose the form of X in which a linear model trains soonest on the CPU."""

from dataclasses import replace

from sksg.backends.cpu.rows.compressing import compressed
from sksg.core.dataset import Dataset
from sksg.estimators.narrowing import narrowed
from sksg.estimators.parameters import resolve
from sksg.estimators.training import Training
from sksg.inputs.arrays import as_matrix
from sksg.solvers import ScaleFree, registry


def repacked(
    training: Training, dataset: Dataset, held_out: Dataset | None
) -> tuple[Training, Dataset, Dataset | None]:
    """Leave out the zeros of a dense X or the empty columns of a sparse one. `auto` then chooses again."""
    method, X, start = training.method, dataset.X, training.start
    # A user's class may depend on the layout, and a stream's table has lines only for columns that occur.
    parts = filter(None, (method.solver, method.schedule))
    foreign = not all(registry.is_built_in(type(part)) for part in parts)
    if foreign or method.hidden or isinstance(method.solver, ScaleFree):
        return training, dataset, held_out
    matrix = (
        compressed(X) if method.solver.same_on_csr(method.penalty.l1) and not training.streaming else None
    )
    if matrix is None:
        if not (found := narrowed(X, training.n_outputs, training.earlier, start)):
            return training, dataset, held_out
        matrix, form = found
        earlier = training.earlier and form.narrow(training.earlier)
        training = replace(
            training, form=form, earlier=earlier, start=start and (start[0][:, form.used], start[1])
        )
        if held_out and held_out.X is not X:
            held_out = replace(held_out, X=as_matrix(held_out.X[:, form.used], "X_val"))
    if held_out and held_out.X is X:
        held_out = replace(held_out, X=matrix)
    method = resolve(training.parameters, training.streaming, matrix, training.n_outputs, "")
    return replace(training, method=method), replace(dataset, X=matrix), held_out
