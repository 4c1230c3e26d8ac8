"""Statistics of the bulk of a column, in place of those that a few gross values have inflated.

The bulk is the column winsorised: with its farthest values pulled in to a quantile of the distance from the
median. An ordinary column keeps its own statistics, since a mildly robust scale gives no better model.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sksg.core.dataset import Dataset, HostRows, fetched
from sksg.core.problem import Array
from sksg.core.scaling import Moments


class Rule(NamedTuple):
    tail: float
    """The share of the values that may be gross."""
    inflation: float
    """Up to this many times the bulk's, a scale stays. From the square of it, it is the bulk's."""

    def scale(self, plain: float, bulk: float) -> float:
        """In between it falls steadily, so that there is no cliff."""
        ratio = plain / bulk if bulk else 1.0
        return plain if ratio <= self.inflation else bulk * max(1.0, self.inflation**2 / ratio)


_FEATURES = Rule(tail=0.05, inflation=10)
# The second acts on what the first leaves. Near half, a robust loss itself breaks down.
_TARGETS = Rule(tail=0.25, inflation=2), Rule(tail=0.45, inflation=30)
_MOST_TARGETS = 2**16  # Enough for their quantiles.
_GLANCE = 32  # Rows, whose quartiles clear most columns.
_SAFE_INFLATION = 4  # Times their interquartile range.
_MOST_VALUES = 4096  # Of a column. Enough for its quantiles.
_NEAR = 4  # Times the spread around a quantile. Of normal targets, that pulls in few.
_FARTHEST = 1e30  # Scales, that a value may lie from zero. Hessians square it.


def bulk_of_features(moments: Moments, rows: HostRows) -> Moments:
    """An amount with many zeros is judged by its other values. A few zeros may be gross, as among times."""
    scales = moments.sizes()
    suspects = _suspects(moments, scales)
    if len(suspects):
        glance = rows.spaced(_GLANCE).X[:, suspects]
        ordered = np.sort(glance.toarray() if sparse.issparse(glance) else glance, axis=0)
        quarter = len(ordered) // 4
        suspects = suspects[scales[suspects] > _SAFE_INFLATION * (ordered[~quarter] - ordered[quarter])]
    if not len(suspects):
        return moments
    sample = rows.spaced(_MOST_VALUES / moments.nonzero[suspects].min())
    columns, weights = sparse.csc_array(sample.X[:, suspects], dtype=np.float64), _weights(sample)
    columns.eliminate_zeros()
    mean, variance = moments.mean.copy(), moments.variance.copy()
    for j, start, end in zip(suspects, columns.indptr, columns.indptr[1:], strict=False):
        if start == end:
            continue
        share, values = moments.nonzero[j], columns.data[start:end]
        centre, spread, reach = _winsorised(values, weights[columns.indices[start:end]], _FEATURES.tail)
        few_zeros = 1 - share < _FEATURES.tail
        distance = min(abs(centre), reach) if few_zeros else centre
        scale = _FEATURES.scale(scales[j], (spread + max(1 - share, 0) * distance**2) ** 0.5)
        if scale < scales[j]:
            mean[j] = centre if few_zeros else share * centre
            variance[j] = share * max(scale, moments.peak[j] / _FARTHEST) ** 2
    return moments._replace(mean=mean, variance=variance)


def _suspects(moments: Moments, scales: Array) -> Array:
    """Return the columns whose moments alone do not rule out gross values."""
    root = _FEATURES.tail**0.5
    columns = np.flatnonzero((moments.peak * root > 0.9 * scales) & (scales > 0))
    share, scales = moments.nonzero[columns], scales[columns]
    zeros, mean = np.maximum(1 - share, 0), np.abs(moments.mean[columns]) / share
    deviation = np.sqrt(np.maximum(scales**2 - zeros * mean**2, 0))
    # By Cauchy and Schwarz, the tail moves the non-zeros' mean by at most `root` deviations.
    possible = _FEATURES.inflation * np.sqrt(zeros) * (mean - root * deviation) < scales
    return columns[possible | (zeros < _FEATURES.tail)]


def target_stride(n_rows: int) -> int:
    return -(-n_rows // _MOST_TARGETS)


def spaced_targets(dataset: Dataset, stride: int) -> Array:
    """Return a line for every so many rows: the weight, and then the targets."""
    rows = slice(None, None, stride) if dataset.members is None else dataset.members[::stride]
    targets = fetched(dataset.targets[rows])
    return np.c_[
        np.ones(len(targets)) if dataset.weights is None else fetched(dataset.weights[rows]), targets
    ]


def bulk_of_targets(moments: Moments, lines: Array) -> Moments:
    """For a robust loss, whose model takes no more notice of a gross target than of a large one."""
    mean, variance = moments.mean.copy(), moments.variance.copy()
    for k, plain in enumerate(moments.deviation()):
        for rule in _TARGETS:
            centre, spread, _ = _winsorised(lines[:, k + 1], lines[:, 0], rule.tail)
            if (scale := rule.scale(plain, spread**0.5)) < plain:
                # The centre moves to the bulk's along with the scale.
                mean[k] = centre + (mean[k] - centre) * (scale / plain) ** 2
                variance[k], plain = scale**2, scale
    return moments._replace(mean=mean, variance=variance)


def loss_near_quantile(level: float, dataset: Dataset) -> Array:
    """Return, per target, the total pinball loss of its own quantile, with far targets pulled in.

    Far is judged by the spread around that quantile, which at the low end of skewed amounts is a small share
    of the bulk's. A gap that is small beside this loss moves the coverage little.
    """
    lines, margin, totals = (
        spaced_targets(dataset, target_stride(dataset.n_rows)),
        min(level, 1 - level) / 2,
        [],
    )
    weights = lines[:, 0] * (dataset.weight / lines[:, 0].sum())
    for values in lines.T[1:]:
        low, middle, high = (_quantile(values, weights, level + side) for side in (-margin, 0, margin))
        errors = (values - middle).clip(-_NEAR * (high - low), _NEAR * (high - low))
        totals.append(weights @ np.maximum(level * errors, (level - 1) * errors))
    return np.array(totals)


def _weights(dataset: Dataset) -> Array:
    return np.ones(len(dataset.targets)) if dataset.weights is None else dataset.weights


def _winsorised(values: Array, weights: Array, tail: float) -> tuple[float, float, float]:
    """Return the mean, the variance and the reach. Ties with the median do not count towards the bulk."""
    shares = weights / weights.sum()
    median = _quantile(values, shares, 1 / 2)
    offsets = values - median
    if not (differ := offsets != 0).any():
        return median, 0.0, 0.0
    reach = _quantile(np.abs(offsets[differ]), shares[differ], 1 - tail)
    offsets = offsets.clip(-reach, reach)
    shift = float(shares @ offsets)
    return median + shift, float(shares @ (offsets - shift) ** 2), reach


def _quantile(values: Array, weights: Array, level: float) -> float:
    """The margin keeps a level that falls between two values on one side, however the weights round."""
    level -= 1e-9
    if weights.min() == weights.max():
        return float(np.partition(values, place := int(level * len(values)))[place])
    order = values.argsort()
    totals = weights[order].cumsum()
    return float(values[order[totals.searchsorted(level * totals[-1])]])
