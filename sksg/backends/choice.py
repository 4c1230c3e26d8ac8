"""Which backend a call uses. CuPy is imported only once it is asked for."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.base.data import Device
from sksg.backends.base.location import is_lazy, on_gpu
from sksg.backends.base.problem import Objective
from sksg.backends.cpu.linear import CpuLinear, SmallLinear
from sksg.backends.cpu.network import CpuNetwork
from sksg.backends.cpu.passes import scoring
from sksg.backends.cpu.passes.device import CPU
from sksg.core.dataset import Dataset
from sksg.core.problem import Problem


class Backend(NamedTuple):
    device: Device
    working_on: Callable[[Any], AbstractContextManager[Any]]
    """The context of all work on an input."""
    adopt: Callable[[Any], Any]
    """Turns a checked matrix into the backend's own."""
    linear: Callable[[Dataset, Objective], Problem]
    network: Callable[..., Problem] = NotImplemented
    """Also takes the architecture and the precision."""
    scores: Callable[..., Any] = NotImplemented
    """Takes a matrix, coefficients, intercepts and `n_jobs`."""


NUMBA = Backend(CPU, nullcontext, lambda X: X, CpuLinear, CpuNetwork, scoring.scores)
ARRAYS = Backend(
    ArrayLinear.device, nullcontext, lambda X: X.toarray() if hasattr(X, "indptr") else X, ArrayLinear
)
"""For small linear fits on the CPU. It compiles nothing."""
ARRAYS_AND_SWEEPS = ARRAYS._replace(linear=SmallLinear)

# Up to these sizes a fit takes about as long as with kernels; docs/architecture.md has the trial.
_SMALL_ROWS, _SMALL_ENTRIES, _SMALL_PARAMETERS = 5000, 20_000, 100


def suits_arrays(n_rows: int, n_features: int, n_outputs: int) -> bool:
    """Go by size, so that a call gives the same digits whatever happens to be compiled."""
    small = n_rows <= _SMALL_ROWS and n_rows * (n_features + 1) <= _SMALL_ENTRIES
    return small and (n_features + 1) * n_outputs <= _SMALL_PARAMETERS


def on_host(values: Any) -> Any:
    """Fetch values that are on a GPU or in Dask, and return any others as they are."""
    if is_lazy(values):
        return values.compute()
    if not on_gpu(values):
        return values
    return values.get() if hasattr(values, "tocsr") else _cupy().device.xp.asarray(values).get()


def in_memory(**named: Any) -> list[Any]:
    """Fetch those of X, y and the weights that are in Dask, having checked that their rows can be paired."""
    if not any(map(is_lazy, named.values())):
        return list(named.values())
    from sksg.backends.cluster.blocks import gathered

    return gathered(named)


def choose(name: str, X: Any) -> Backend:
    return _cupy() if name == "cupy" or (name == "auto" and on_gpu(X)) else NUMBA


@cache
def _cupy() -> Backend:
    try:
        from sksg.backends.cuda import device, linear, matrix, network
    except ImportError as error:
        raise ImportError(
            f"backend='cupy' needs CuPy ({error}). Run `pip install sksg[cuda12]` or `sksg[cuda13]`, "
            "or set backend='numpy'."
        ) from error
    return Backend(
        device.CUDA,
        device.working_on,
        matrix.as_matrix,
        linear.CudaLinear,
        network.CudaNetwork,
        linear.scores,
    )
