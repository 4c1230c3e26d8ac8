"""A stand-in for CuPy's arrays, over NumPy. It refuses implicit transfers, and logs explicit ones and waits.

It offers only names that CuPy has too, and `empty` is full of rubbish.
"""

import inspect
from contextlib import nullcontext
from types import SimpleNamespace

import cupy
import numpy as np
from scipy import sparse

LOG = []
"""A word per event: "up", "wait" or "launch"."""

_WAITING = {"flatnonzero"}
_FUNCTIONS = "add arange ascontiguousarray dot einsum flatnonzero fmax fmin hstack isfinite matmul maximum"
_FUNCTIONS += " array multiply ones searchsorted sqrt where zeros"


def unwrapped(value):
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("A NumPy array cannot be mixed with device arrays.")
    if type(value) in (tuple, list):
        return type(value)(map(unwrapped, value))
    return value.host if isinstance(value, DeviceArray) else value


def wrapped(value):
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function, waits=False):
    def call(*arguments, **keywords):
        LOG.extend(["wait"] * waits)
        return wrapped(function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in keywords.items()}))

    return call


class DeviceArray:
    __cuda_array_interface__ = None
    device = nullcontext()

    def __init__(self, host):
        self.host, self.shape, self.dtype, self.ndim, self.size = (
            host,
            host.shape,
            host.dtype,
            host.ndim,
            host.size,
        )

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        assert method == "__call__" and hasattr(cupy, ufunc.__name__)
        return on_device(ufunc)(*arguments, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return getattr(fake, function.__name__)(*arguments, **keywords)

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        """As in CuPy, a NumPy index array is uploaded, and a mask waits."""
        parts = key if type(key) is tuple else (key,)
        LOG.extend("up" for part in parts if isinstance(part, np.ndarray))
        LOG.extend("wait" for part in parts if getattr(part, "dtype", None) == np.dtype(bool))
        return wrapped(self.host[tuple(getattr(part, "host", part) for part in parts)])

    @property
    def T(self):
        return wrapped(self.host.T)

    def get(self):
        LOG.append("wait")
        return self.host.copy()

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype) and self.host.flags.c_contiguous
        LOG.append("up")
        self.host[...] = host


_OPERATORS = [f"__{side}{name}__" for name in ("add", "sub", "mul", "truediv") for side in ("", "r", "i")]
_OPERATORS += [
    f"__{name}__"
    for name in ("matmul", "neg", "abs", "pow", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "setitem")
]
_METHODS = "all any argmax astype clip copy dot fill max min ravel reshape sum take view"
for _name in [*_OPERATORS, *_METHODS.split()]:
    assert hasattr(cupy.ndarray, _name)
    setattr(DeviceArray, _name, on_device(getattr(np.ndarray, _name)))
for _kind in (bool, int, float):
    setattr(DeviceArray, f"__{_kind.__name__}__", on_device(_kind, waits=True))


def asarray(values, dtype=None):
    if isinstance(values, DeviceArray):
        return DeviceArray(np.asarray(values.host, dtype))
    LOG.append("up")
    return DeviceArray(np.array(values, dtype))


def empty(shape, dtype=float):
    return DeviceArray(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -1).astype(dtype))


class DeviceCsr:
    __module__ = "cupyx.scipy.sparse"

    def __init__(self, host):
        self._host, self.shape, self.dtype = host, host.shape, host.dtype
        self.data, self.indices, self.indptr = map(wrapped, (host.data, host.indices, host.indptr))

    @property
    def has_canonical_format(self):
        return self._host.has_canonical_format

    def tocsr(self):
        return self

    def copy(self):
        return DeviceCsr(self._host.copy())

    def astype(self, dtype):
        return DeviceCsr(self._host.astype(dtype))

    def get(self):
        return self._host.copy()

    def sum_duplicates(self):
        self._host.sum_duplicates()
        self.__init__(self._host)


def _checked(name):
    """Refuse keywords that CuPy's function of this name does not take."""
    real, function = getattr(cupy, name), on_device(getattr(np, name), name in _WAITING)

    def call(*arguments, **keywords):
        if inspect.isfunction(real):
            inspect.signature(real).bind(*arguments, **keywords)
        return function(*arguments, **keywords)

    return call


fake = SimpleNamespace(
    **{name: _checked(name) for name in _FUNCTIONS.split()},
    asarray=asarray,
    asnumpy=lambda array: array.get(),
    empty=empty,
    is_available=lambda: True,
    ndarray=DeviceArray,
    cuda=SimpleNamespace(Device=nullcontext, memory=cupy.cuda.memory),
)


def to_device(values):
    return DeviceCsr(sparse.csr_matrix(values, copy=True)) if sparse.issparse(values) else asarray(values)
