"""What a second-order method needs of a loss, on scalars or arrays. A `dual_form` asks for the envelope."""

from typing import Any

from sksg.compiling.inlining import inlined
from sksg.formulas.elementary import fabs, maximum, where
from sksg.formulas.pointwise import Pair, envelope


@inlined
def smoothed(function: Any, dual_form: Any, z: Any, y: Any, p: Any, width: float) -> Pair:
    if dual_form is None:
        return function(z, y, p)
    return envelope(z, width, *dual_form(y, p))[:2]


@inlined
def damped(
    function: Any, second: Any, dual_form: Any, z: Any, y: Any, p: Any, width: float, damping: float
) -> Any:
    """Return the second derivative, but at least `damping * slope^2 / (2 loss)`."""
    if dual_form is None:
        (value, slope), exact = function(z, y, p), second(z, y, p)
    else:
        value, slope, exact = envelope(z, width, *dual_form(y, p))
    if not damping:
        return exact
    # Near its least value, a loss that is computed as a difference is all rounding.
    return maximum(exact, damping * slope * slope / (2 * value + 1e-12 * fabs(slope) + 1e-300))


@inlined
def kinked(function: Any, dual_form: Any, z: Any, y: Any, p: Any, width: float) -> Pair:
    """Return the loss with its kinks, and its height above the envelope's tangent."""
    (exact, exact_slope), (value, slope, _) = function(z, y, p), envelope(z, width, *dual_form(y, p))
    # Away from a kink the tangent is the loss, and for a gross target their difference is all rounding.
    return exact, where(slope == exact_slope, 0.0, exact - value - width * slope * slope / 2)
