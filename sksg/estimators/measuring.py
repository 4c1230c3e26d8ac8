"""Measure a sample's columns and targets, for the scaler. A sample in blocks takes one round."""

from typing import NamedTuple

import numpy as np

from sksg.backends import Backend
from sksg.core import shared_scale
from sksg.core.dataset import Dataset, HostRows
from sksg.core.gross_values import bulk_of_features, bulk_of_targets, spaced_targets, target_stride
from sksg.core.problem import Array
from sksg.core.scaling import Moments, Scaler, rounding_of
from sksg.estimators.plan import Plan
from sksg.inputs.arrays import check_finite

SETTLED = 100
"""The rows after which a stream's statistics are roughly right."""
_GROSS = 10  # The factor by which gross targets inflate their scale, and mere skew does not.


class Statistics(NamedTuple):
    features: Moments | None = None
    targets: Moments | None = None
    sharing_limit: float = 0.0
    some_targets: tuple[Array, ...] = ()
    """Of each block. One block may hold all the gross ones, so the bulk is found from all together."""
    bulk: Moments | None = None
    """Of the features, with gross values pulled in."""

    def merged(self, other: Statistics) -> Statistics:
        return Statistics(
            _merged(self.features, other.features),
            _merged(self.targets, other.targets),
            max(self.sharing_limit, other.sharing_limit),
            self.some_targets + other.some_targets,
            _merged(self.bulk, other.bulk),
        )

    def of_the_bulk(self) -> Statistics:
        """Return those to scale by.

        In regression, a gross feature fixes its weight under any scale, and the bulk's would let predictions
        explode. That is needed only if the targets' scale has left out gross ones, which it may explain.
        """
        if not (self.targets and self.some_targets):
            return self._replace(features=self.bulk or self.features)
        targets = bulk_of_targets(self.targets, np.vstack(self.some_targets))
        gross = (_GROSS * targets.deviation() < self.targets.deviation()).any()
        return self._replace(features=(gross and self.bulk) or self.features, targets=targets)


def _merged(first: Moments | None, second: Moments | None) -> Moments | None:
    return first.merged(second) if first and second else second


class Measure(NamedTuple):
    backend: Backend
    n_jobs: int | None
    regression: bool
    finds_shared_scale: bool
    features_by_bulk: bool
    target_stride: int
    """Between the targets that show their bulk, or 0 if that is not needed."""

    def of(self, dataset: Dataset) -> Statistics:
        device, weight = self.backend.device, dataset.weight
        # Weights as large as 1e300 are as good as any, but their products with squares are not.
        given = None if dataset.weights is None else dataset.weights / weight, dataset.members, self.n_jobs
        features = device.column_moments(dataset.X, *given)._replace(weight=weight)
        if not np.isfinite(features.mean).all():
            return Statistics(features)
        rows, limit, targets = HostRows(dataset, device.take_rows), 0.0, None
        if self.finds_shared_scale and shared_scale.may_share(features.nonzero):
            glance = rows.spaced(shared_scale.GLANCE).X
            limit = shared_scale.sharing_limit(features.nonzero, features.sizes(), glance)
        bulk = bulk_of_features(features, rows) if self.features_by_bulk else None
        if self.regression:
            targets = device.column_moments(dataset.targets, *given)._replace(weight=weight)
        some_targets = (spaced_targets(dataset, self.target_stride),) if self.target_stride else ()
        return Statistics(features, targets, limit, some_targets, bulk)


def measured_scaler(plan: Plan, dataset: Dataset) -> Scaler:
    """Return the scaler of these rows and of a stream's earlier ones. Refuse X unless it is finite."""
    p, method, stream = plan.parameters, plan.method, plan.stream
    so_far = stream.scaler if stream else Scaler()
    measure = Measure(
        plan.backend,
        plan.n_jobs,
        plan.regression,
        finds_shared_scale=not plan.streaming,
        # A step must be safe for the largest row, so on the bulk's scale it would be far too short.
        features_by_bulk=(method.loss.robust or not plan.regression)
        and not (method.solver.takes_step or plan.streaming),
        target_stride=target_stride(dataset.n_rows) if method.loss.robust and plan.regression else 0,
    )
    with np.errstate(all="ignore"):
        found = dataset.total(measure.of, Statistics.merged) if p.standardize else Statistics()
        features = found.features
        # Finite means spare a pass, if they are of all the rows.
        if not (
            plan.is_finite or (features and dataset.members is None and np.isfinite(features.mean).all())
        ):
            check_finite(dataset.X, "X", plan.n_jobs)
        if not features:
            return Scaler()
        found = found.of_the_bulk()
        targets = found.targets
        if targets and so_far.target_moments and stream and stream.n_rows >= SETTLED:
            found = found._replace(targets=targets.held_near(so_far.target_moments))
        found = Statistics(so_far.feature_moments, so_far.target_moments, so_far.sharing_limit).merged(found)
    for moments, name in zip(found[:2], "Xy", strict=True):
        if moments:
            moments.check_range(name)
    rounding = max(so_far.rounding, rounding_of(dataset.X.dtype))
    return Scaler(*found[:2], bool(p.fit_intercept), method.loss.log_link, rounding, found.sharing_limit)
