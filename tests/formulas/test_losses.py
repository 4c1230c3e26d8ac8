from functools import cache

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sksg.formulas import elementary, losses
from sksg.formulas.pointwise import envelope
from sksg.formulas.softmax import softmax
from tests.reference import loss_values


@numba.njit
def compiled(function, second, z, y, parameter):
    out = np.empty((3, len(z)))
    for i in range(len(z)):
        out[0, i], out[1, i] = function(z[i], y[i], parameter)
        out[2, i] = second(z[i], y[i], parameter)
    return out


def on_scalars(loss, z, y, parameter):
    return compiled(*(jitted(each) for each in (loss.function, loss.second_derivative)), z, y, parameter)


def on_arrays(loss, z, y, parameter):
    with np.errstate(over="ignore", divide="ignore"):
        return np.array([*loss.function(z, y, parameter), loss.second_derivative(z, y, parameter)])


jitted = cache(numba.njit)
both_ways = pytest.mark.parametrize("evaluate", [on_scalars, on_arrays])


@numba.njit
def compiled_exp_and_log(x):
    return np.array([elementary.exp(v) for v in x]), np.array([elementary.log(abs(v)) for v in x])


@pytest.mark.parametrize("loss", losses.LOSSES.values(), ids=losses.LOSSES)
@both_ways
def test_value_slope_and_curvature_bound(loss, evaluate):
    rng = np.random.default_rng(0)
    z = 2 * rng.standard_normal(2000)
    y = rng.choice([-1.0, 1.0], len(z)) if loss.targets == "classes" else rng.poisson(1.5, len(z)) * 1.0
    parameter = 0.3 if isinstance(loss.parameter, str) else loss.parameter
    value, slope, second = evaluate(loss, z, y, parameter)
    up, down = (evaluate(loss, z + h, y, parameter) for h in (1e-6, -1e-6))

    assert_allclose(value, loss_values(loss.name, z, y, parameter), rtol=1e-12, atol=1e-14)
    assert_allclose(slope, (up[0] - down[0]) / 2e-6, rtol=1e-6, atol=1e-7)
    assert_allclose(second, (up[1] - down[1]) / 2e-6, rtol=1e-6, atol=1e-7)
    if loss.smooth and loss.name != "poisson":
        assert np.abs(up[1] - down[1]).max() / 2e-6 == pytest.approx(loss.curvature, rel=0.01)


@both_ways
def test_log_loss_survives_huge_margins(evaluate):
    value, slope, _ = evaluate(
        losses.LOSSES["log_loss"], np.array([-1e300, -800, 800, 1e300]), np.ones(4), 0.0
    )
    assert_allclose(value, [1e300, 800, 0, 0])
    assert_allclose(slope, [-1, -1, 0, 0])


@pytest.mark.parametrize("spread", [1, 1000])
def test_softmax(spread):
    z = spread * np.random.default_rng(0).standard_normal(5)
    slopes = z.copy()
    assert softmax(slopes, 2) == pytest.approx(-special.log_softmax(z)[2])
    assert_allclose(slopes, special.softmax(z) - np.eye(5)[2], atol=1e-15)


def test_compiled_exp_and_log():
    x = np.concatenate([np.linspace(-700, 709, 20000), np.geomspace(1e-300, 1, 5000)])
    exp, log = compiled_exp_and_log(x)
    assert (np.abs(exp / np.exp(x) - 1) < 1e-15 * (1 + np.abs(x))).all()
    assert_allclose(log, np.log(np.abs(x)), rtol=1e-15, atol=1e-16)
    assert_allclose(compiled_exp_and_log(np.array([-1e9, 1e9, np.nan]))[0], [0, np.inf, np.nan])


@pytest.mark.parametrize("name", [name for name, loss in losses.LOSSES.items() if loss.dual_form])
def test_a_dual_form_is_of_its_own_loss(name):
    loss, z = losses.LOSSES[name], 2 * np.random.default_rng(0).standard_normal(500)
    y, parameter = np.resize([1.0, -1.0], 500), 0.3 if isinstance(loss.parameter, str) else loss.parameter
    assert_allclose(
        envelope(z, 1e-9, *loss.dual_form(y, parameter))[:2], loss.function(z, y, parameter), atol=1e-6
    )
