"""A feature's scale, for `fit` and for the stream's kernels."""

from typing import Any

from sksg.compiling.inlining import inlined

# A column is scaled as if this share more of its rows were not zero. With none, a handful of rows could fit
# themselves through a rare level; with much more, a level that marks one class of thirty is held back.
_PRIOR_SHARE = 0.05


@inlined
def feature_scale(size: Any, share: Any) -> Any:
    """Return the divisor of a column, given its deviation over the root of its `share` of non-zeros.

    That is the deviation for a full column, and never less than 0.22 of the size of a rare one's non-zeros.
    """
    return size * ((share + _PRIOR_SHARE) / (1 + _PRIOR_SHARE)) ** 0.5
