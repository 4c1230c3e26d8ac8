import numpy as np
import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Tests run in several processes, whose idle BLAS threads would spin against each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def seeded():
    """`random_state=None` draws from NumPy's global generator."""
    np.random.seed(0)


@pytest.fixture(params=["arrays", "kernels"])
def either_backend(request, monkeypatch):
    """Run a test of small fits as they are, and with the kernels that large ones use."""
    if request.param == "kernels":
        monkeypatch.setattr("sksg.estimators.repacking.suits_arrays", lambda *_: False)
        monkeypatch.setattr("sksg.backends.cpu.passes.moments._SMALL", 0)
