"""One record per loss. Nothing else in the package knows a loss by its name."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, Literal

from sksg.formulas import pointwise as f
from sksg.formulas.implicit import implicit_logistic


@dataclass(frozen=True)
class Loss:
    """A loss's formulas, as `pointwise` describes them, and what solvers and estimators know about it."""

    name: str
    function: Callable[..., f.Pair]
    second_derivative: Callable[..., Any] = f.no_second
    dual_form: Callable[..., f.DualForm] | None = None
    _: KW_ONLY
    implicit_step: Callable[..., f.Pair] | None = None
    """The step of `sdca`, for a loss without a dual form."""
    curvature: float = 1.0
    """A bound on the second derivative; a nominal 1 where there is none."""
    parameter: str | float = 0.0
    """The formulas' `p`, or the estimator parameter that gives it. "epsilon" is in the target's units."""
    targets: Literal["classes", "numbers", "either"] = "classes"
    probabilities: Literal["logistic", "linear"] | None = None
    """How a score maps to a probability."""
    log_link: bool = False
    """Whether the prediction is `exp` of the score. Targets are then not negative, and not centred."""
    has_optimum: bool = True
    """False where the objective is least for the useless all-zero model."""
    convex: bool = True
    has_asymptote: bool = False
    """Whether it can fall for ever as the score moves on."""
    robust: bool = False
    """Whether its slope is bounded, so that a gross target pulls no harder than a large one."""
    quadratic: bool = False
    softmax: bool = False
    """Whether three or more classes share the multinomial loss, instead of one against the rest."""

    @property
    def smooth(self) -> bool:
        """Whether it has no kink."""
        return self.second_derivative is not f.no_second

    @property
    def analytic(self) -> bool:
        """Whether its second derivative has no jumps."""
        return self.quadratic or self.dual_form is None

    @property
    def has_dual_step(self) -> bool:
        return self.has_optimum and bool(self.dual_form or self.implicit_step)

    @cache  # noqa: B019  Records last as long as the process.
    def for_outputs(self, n_outputs: int) -> Loss:
        """Return the record for this many outputs, in which `softmax` says whether it applies."""
        if not self.softmax:
            return self
        return replace(self, curvature=2 * self.curvature) if n_outputs > 1 else replace(self, softmax=False)


_LOGISTIC: dict[str, Any] = {"probabilities": "logistic", "has_asymptote": True}
_WITH_EPSILON: dict[str, Any] = {"parameter": "epsilon", "targets": "either"}
LOSSES = {
    loss.name: loss
    for loss in (
        Loss(
            "log_loss",
            f.log_loss,
            f.log_loss_second,
            implicit_step=implicit_logistic,
            curvature=0.25,
            softmax=True,
            **_LOGISTIC,
        ),
        Loss("hinge", f.hinge, dual_form=f.hinge_dual, parameter=1.0),
        Loss("squared_hinge", f.squared_hinge, f.squared_hinge_second, f.squared_hinge_dual, curvature=2.0),
        Loss(
            "modified_huber",
            f.modified_huber,
            f.modified_huber_second,
            f.modified_huber_dual,
            curvature=2.0,
            probabilities="linear",
        ),
        Loss("perceptron", f.hinge, dual_form=f.hinge_dual, has_optimum=False),
        Loss(
            "sigmoid_squared",
            f.sigmoid_squared,
            f.sigmoid_squared_second,
            curvature=0.155,
            convex=False,
            **_LOGISTIC,
        ),
        Loss(
            "squared_error",
            f.squared_error,
            f.squared_error_second,
            f.squared_error_dual,
            targets="either",
            quadratic=True,
        ),
        Loss("huber", f.huber, f.huber_second, f.huber_dual, robust=True, **_WITH_EPSILON),
        Loss(
            "epsilon_insensitive", f.insensitive, dual_form=f.insensitive_dual, robust=True, **_WITH_EPSILON
        ),
        Loss(
            "squared_epsilon_insensitive",
            f.squared_insensitive,
            f.squared_insensitive_second,
            f.squared_insensitive_dual,
            curvature=2.0,
            **_WITH_EPSILON,
        ),
        Loss(
            "quantile",
            f.pinball,
            dual_form=f.pinball_dual,
            parameter="quantile",
            targets="numbers",
            robust=True,
        ),
        Loss("poisson", f.poisson, f.poisson_second, targets="numbers", log_link=True, has_asymptote=True),
    )
}
