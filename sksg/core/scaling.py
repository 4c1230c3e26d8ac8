"""The built-in scaler: column statistics, the units that follow from them, and models in both units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sksg.core.problem import Array
from sksg.core.shared_scale import sharing
from sksg.formulas.scaling import feature_scale

# A column with more non-zeros is centred. That helps steps, and changes no optimum. Sparse rows then list
# its zeros too. The margin keeps exactly this share on one side, however the weights round.
CENTRED_SHARE = 2 / 3 + 1e-12
# A deviation this small, relative to the values, is rounding. Differences of larger numbers have that much.
ROUNDING = 1e-11
LAST_DIGITS = 1e-14  # The same for a target, where taking rounding for signal does no harm.
LARGEST = 1e150  # Squares of larger numbers, and of their inverses, leave float64.


def rounding_of(dtype: np.dtype) -> float:
    """Return `ROUNDING`, or the last two bits of a narrower type."""
    return ROUNDING if dtype == np.float64 else 2 * float(np.finfo(dtype).eps)


class Moments(NamedTuple):
    """Weighted statistics of each column."""

    weight: float
    nonzero: Array
    """The share of that weight in rows where the column is not zero."""
    mean: Array
    variance: Array
    peak: Array
    """The largest magnitude."""

    def merged(self, other: Moments) -> Moments:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        old, new = self.weight / weight, other.weight / weight
        return Moments(
            weight,
            old * self.nonzero + new * other.nonzero,
            self.mean + gap * new,
            old * self.variance + new * other.variance + gap * gap * (old * new),
            np.maximum(self.peak, other.peak),
        )

    def held_near(self, known: Moments) -> Moments:
        """Keep within ten of the known deviations, so that one wild value cannot take the units with it."""
        reach = np.where(known.deviation() > 0, 10 * known.deviation(), np.inf)
        mean = self.mean.clip(known.mean - reach, known.mean + reach)
        return self._replace(mean=mean, variance=np.minimum(self.variance, reach**2))

    def deviation(self, rounding: float = LAST_DIGITS) -> Array:
        """Return the standard deviation, which is 0 for a column that is constant but for rounding."""
        deviation = np.sqrt(self.variance)
        deviation[deviation <= rounding * np.abs(self.mean)] = 0
        return deviation

    def sizes(self, rounding: float = ROUNDING) -> Array:
        """Return the deviation over the root of the share of non-zeros.

        For a full column that is the deviation, and for a rare one the size of its non-zeros.
        """
        return self.deviation(rounding) / np.sqrt(np.maximum(self.nonzero, 1 / LARGEST**2))

    def check_range(self, name: str) -> None:
        outside = (self.peak > LARGEST) | ((self.peak < 1 / LARGEST) & (self.peak > 0))
        if outside.any():
            j = int(outside.argmax())
            raise ValueError(
                f"The largest magnitude in column {j} of {name} is {self.peak[j]:.3g}. It must be 0 or "
                f"between {1 / LARGEST:g} and {LARGEST:g}: change the column's units."
            )


class Units(NamedTuple):
    """A value in standard units is `(value - centre) * factor`."""

    centre: Array
    factor: Array

    def are_raw(self) -> bool:
        """Return whether they change nothing, as for one-hot data."""
        return not ((self.factor != 1).any() or self.centre.any())


@dataclass(frozen=True)
class Scaler:
    """Standard units for the features and the target. Either stays raw without its moments.

    A model in standard units is a flat vector: the weights feature by feature, then the intercepts.
    """

    feature_moments: Moments | None = None
    target_moments: Moments | None = None
    centres: bool = True
    """Whether the model has an intercept to absorb a shift."""
    log_link: bool = False
    rounding: float = ROUNDING
    """That of the features."""
    sharing_limit: float = 0.0
    """What `shared_scale.sharing_limit` found."""

    @cached_property
    def features(self) -> Units | None:
        moments = self.feature_moments
        if moments is None:
            return None
        sizes = moments.sizes(self.rounding)
        scale = feature_scale(sizes, moments.nonzero)
        if self.sharing_limit:
            shared, common = sharing(moments.nonzero, sizes, self.sharing_limit)
            scale[shared] = common
        if not scale.all():
            scale = np.where(scale > 0, scale, np.where(moments.peak > 0, moments.peak, 1.0))
        centre = np.where(moments.nonzero > (CENTRED_SHARE if self.centres else np.inf), moments.mean, 0.0)
        return Units(centre, np.reciprocal(scale, out=scale))

    def scales(self, n_features: int) -> Array:
        """Return what each feature is divided by."""
        return 1 / self.features.factor if self.features else np.ones(n_features)

    def spread(self) -> tuple[float, int]:
        """Return the sum of the features' variances in standard units, and how many of them vary."""
        assert self.feature_moments and self.features
        deviations = self.feature_moments.deviation(self.rounding) * self.features.factor
        return float(deviations @ deviations), int(np.count_nonzero(deviations))

    @cached_property
    def target(self) -> Units | None:
        moments = self.target_moments
        # Under a log link, a change of the target's units is a shift of the intercept.
        if moments is None or (self.log_link and not self.centres):
            return None
        scale = moments.mean if self.log_link else moments.deviation()
        scale = np.where(scale > 0, scale, np.where(moments.peak > 0, moments.peak, 1.0))
        centred = self.centres and not self.log_link
        return Units(moments.mean if centred else np.zeros(len(scale)), 1 / scale)

    def to_user(self, x: Array, n_outputs: int) -> tuple[Array, Array]:
        """Return fresh coefficients, one row per output, and intercepts in the units of the data."""
        coef, intercept = x[:-n_outputs].reshape(-1, n_outputs).T, x[-n_outputs:].copy()
        coef = coef.copy("K")
        self.unscale(coef, intercept)
        return coef, intercept

    def unscale(self, coef: Array, intercept: Array) -> None:
        """Turn such coefficients and intercepts from standard units to those of the data, in place."""
        if self.features:
            coef *= self.features.factor
            intercept -= coef @ self.features.centre
        if self.target and self.log_link:
            intercept -= np.log(self.target.factor)
        elif self.target:
            coef /= self.target.factor[:, None]
            intercept[:] = intercept / self.target.factor + self.target.centre

    def same_units(self, other: Scaler) -> bool:
        return _same(self.features, other.features) and _same(self.target, other.target)

    def from_user(self, coef: Array, intercept: Array) -> Array:
        """Undo `to_user`."""
        if self.target and self.log_link:
            intercept = intercept + np.log(self.target.factor)
        elif self.target:
            coef = coef * self.target.factor[:, None]
            intercept = (intercept - self.target.centre) * self.target.factor
        if self.features:
            intercept = intercept + coef @ self.features.centre
            coef = coef / self.features.factor
        return np.concatenate([coef.T.ravel(), intercept])

    def carried_over(self, x: Array, old: Scaler, n_outputs: int, streaming: bool) -> Array:
        """Express a model from `old` units in these, keeping its predictions.

        The exception, in a stream, is a column that turns out to vary far more than it seemed to.
        What was learnt on its narrow range would be magnified on the wide one, so its weight at most
        doubles.
        """
        if self.same_units(old):
            return x
        coef, intercept = old.to_user(x, n_outputs)
        if streaming and self.feature_moments and old.feature_moments and old.features:
            limit = 2 * old.feature_moments.deviation(old.rounding)
            now = self.feature_moments.deviation(self.rounding)
            grown = np.flatnonzero((now > limit) & (limit > 0))
            cut = coef[:, grown] * (1 - limit[grown] / now[grown])
            coef[:, grown] -= cut
            intercept += cut @ old.features.centre[grown]
        return self.from_user(coef, intercept)


def _same(first: Units | None, second: Units | None) -> bool:
    if first is None or second is None:
        return first is second
    return all(map(np.array_equal, first, second, strict=True))
