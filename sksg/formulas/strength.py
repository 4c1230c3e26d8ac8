"""The strength of the penalty as a closed form of the data's spread, for fits that cannot search for it."""

from sksg.compiling.inlining import inlined

# L2 is a normal prior on the weights, under which the scores have this variance in standard units. Below a
# spread of `_WIDE` it grows as one over the root: few columns cannot overfit, and may separate the classes.
_SCORE_VARIANCE, _WIDE = 25, 100
# L1 drops a weight whose gradient is within this many times `deviation of its column / sqrt(rows)`.
_NOISE_LEVEL = 0.05


@inlined
def closed_form(spread: float, columns: float, rows: float, n_scores: int, l1: float, l2: float) -> float:
    """Return `alpha`, of which `l1` and `l2` are the shares.

    `spread` is the sum of the variances, in standard units, of the `columns` that vary. `n_scores` is the
    number of classes if each has a score, and otherwise 1. The constants were fitted to real tables.
    """
    spread, rows = max(spread, 1.0), max(rows, 1.0)
    ridge = spread * min(spread / _WIDE, 1.0) ** 0.5 / (_SCORE_VARIANCE * n_scores * rows)
    lasso = _NOISE_LEVEL * (spread / max(columns, 1.0) / rows) ** 0.5
    return 1 / (l1 / lasso + l2 / ridge)
