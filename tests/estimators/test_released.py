"""Every model that a release has saved opens whole, predicts the same, and trains on."""

import gzip
import os
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksg.estimators.saving import FORMAT_VERSION
from tests.fixtures import save_models
from tests.samples import NAMES, outputs, short_budget

pytestmark = short_budget


@cache
def opened(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


FILES = sorted(Path(save_models.__file__).parent.glob("models_*.pickle.gz"))
CASES = [
    pytest.param(path, name, id=f"{path.name}: {name}") for path in FILES for name in opened(path)["models"]
]


def error(scores, y):
    """For classes, a tenth is added to the error rate, which one row of 90 moves a lot."""
    if y.dtype.kind == "f":
        return np.mean((scores - y) ** 2)
    return 0.1 + np.mean(np.unique(y)[scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > 0)] != y)


def case_and_data(path, name):
    saved = opened(path)
    case = saved["models"][name]
    return case, save_models.in_layout(saved["X"], case["layout"]), saved["targets"][case["target"]]


def test_every_format_is_among_them():
    assert {path.name for path in FILES} == {f"models_{k + 1}.pickle.gz" for k in range(FORMAT_VERSION)}


def test_every_solver_is_among_them():
    assert {f"{name}, {kind}" for name in NAMES for kind in ("fit", "stream")} <= set(
        opened(FILES[-1])["models"]
    )


@pytest.mark.parametrize(("path", "name"), CASES)
def test_it_opens_whole_and_predicts_the_same(path, name):
    case, X, _ = case_and_data(path, name)
    for model in (loaded := pickle.loads(case["pickle"]), pickle.loads(pickle.dumps(loaded))):
        assert_allclose(outputs(model, X), case["outputs"], rtol=1e-12, atol=1e-12)
        assert {key: getattr(model, key) for key in case["attributes"]} == case["attributes"]
        assert_array_equal(model.history_["objective"], case["objectives"])


@pytest.mark.parametrize(("path", "name"), CASES)
def test_it_trains_on_as_it_did(path, name):
    """Only the solver's whole state, with the schedule's and the random state, gives the same steps.

    Format 1 had another scaler, so its steps in standard units differ, and need only do as well.
    """
    case, X, y = case_and_data(path, name)
    tolerance = 1e-4 if case["layout"] == "float32" else 1e-6
    pairs = list(zip(save_models.carried_on(case["pickle"], X, y), case["carried_on"], strict=True))
    if path.name == "models_1.pickle.gz" and name != "no scaler":
        assert np.mean([error(found, y) / error(expected, y) for found, expected in pairs]) < 1.12
    else:
        for found, expected in pairs:
            assert_allclose(found, expected, atol=tolerance * expected.std())


def test_a_second_set_of_format_1():
    path = Path(os.environ.get("SKSG_DATA", "absent")).parent / "saved" / "format_1.pickle.gz"
    if not path.exists():
        pytest.skip("there is no saved/format_1.pickle.gz beside the folder that SKSG_DATA names")
    saved = opened(path)
    inputs = {"dense": saved["dense"], "wide": sparse.csr_matrix(saved["wide"][:3], saved["wide"][3])}
    for name, case in saved["cases"].items():
        model, X, y = pickle.loads(case["pickle"]), inputs[case["input"]], saved["targets"][case["target"]]
        assert_allclose(outputs(model, X), case["scores"], rtol=1e-12, atol=1e-12, err_msg=name)
        # In the new units the steps differ, and AdaGrad's and Adam's scores move by 0.01 from pass to pass.
        assert model.partial_fit(X, y).score(X, y) > case["score_after_partial_fit"] - 0.015, name


@pytest.mark.parametrize("name", [name for name in opened(FILES[0])["models"] if "assigned" not in name])
def test_format_1_s_training_state_means_the_same_model(name):
    """A step too small to matter shows the model that training carries on from."""
    case, X, y = case_and_data(FILES[0], name)
    model = pickle.loads(case["pickle"]).set_params(warm_start=True, early_stopping=False, average=False)
    model.set_params(solver="gd", learning_rate="constant", eta0=1e-14, max_iter=1, tol=None)
    tolerance = 1e-4 if case["layout"] == "float32" else 1e-8
    assert_allclose(outputs(model.fit(X, y), X), case["outputs"], atol=tolerance * case["outputs"].std())
