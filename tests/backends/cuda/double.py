"""A stand-in for CuPy's arrays, over NumPy. It refuses implicit transfers, and logs explicit ones and waits.

It offers only names that CuPy has too, and `empty` is full of rubbish.
"""

import inspect
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import cupy
import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

LOG = []
"""Per event, a word and the bytes that cross: "up", "wait" or "launch"."""

_WAITING = {"flatnonzero", "unique", "bincount"}
_FUNCTIONS = "add arange ascontiguousarray bincount dot flatnonzero fmax fmin hstack isfinite maximum"
_FUNCTIONS += " array median minimum multiply ones ones_like searchsorted sort sqrt unique where zeros"
_H100 = {
    "MemoryClockRate": 2619000,
    "GlobalMemoryBusWidth": 5120,
    "ClockRate": 1980000,
    "MultiProcessorCount": 132,
    "SingleToDoublePrecisionPerfRatio": 2,
}


def count(word):
    return sum(event == word for event, _ in LOG)


def crossed():
    """Return the most bytes of any one transfer."""
    return max(size for _, size in LOG)


class Device(nullcontext):
    id, attributes = 0, _H100

    def synchronize(self):
        LOG.append(("wait", 0))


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
        LOG.extend([("wait", 0)] * waits)
        return wrapped(function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in keywords.items()}))

    return call


class DeviceArray:
    __cuda_array_interface__ = None
    device = Device()

    def __init__(self, host):
        self.host, self.data = host, SimpleNamespace(ptr=host.ctypes.data)
        for name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes", "flags"):
            setattr(self, name, getattr(host, name))
        # Float32 stands in for the arrays above 2 GB, which CuPy indexes with 64 bits.
        self._c_contiguous, self._index_32_bits = host.flags.c_contiguous, host.dtype != np.float32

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
        LOG.extend(("up", part.nbytes) for part in parts if isinstance(part, np.ndarray))
        LOG.extend(("wait", 0) for part in parts if getattr(part, "dtype", None) == np.dtype(bool))
        return wrapped(self.host[tuple(getattr(part, "host", part) for part in parts)])

    @property
    def T(self):
        return wrapped(self.host.T)

    def get(self):
        LOG.append(("wait", self.nbytes))
        return self.host.copy("C")

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype) and self.host.flags.c_contiguous
        LOG.append(("up", host.nbytes))
        self.host[...] = host


_OPERATORS = [f"__{side}{name}__" for name in ("add", "sub", "mul", "truediv") for side in ("", "r", "i")]
_OPERATORS += [
    f"__{name}__"
    for name in ("matmul", "neg", "abs", "pow", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "setitem")
]
_METHODS = (
    "all any argmax astype clip copy cumsum dot fill max mean min ravel reshape sum take transpose view"
)
for _name in [*_OPERATORS, *_METHODS.split()]:
    assert hasattr(cupy.ndarray, _name)
    setattr(DeviceArray, _name, on_device(getattr(np.ndarray, _name)))
for _kind in (bool, int, float):
    setattr(DeviceArray, f"__{_kind.__name__}__", on_device(_kind, waits=True))


def asarray(values, dtype=None):
    if isinstance(values, DeviceArray):
        return DeviceArray(np.asarray(values.host, dtype))
    LOG.append(("up", np.asarray(values).nbytes))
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

    @has_canonical_format.setter
    def has_canonical_format(self, claim):
        """cuSPARSE takes the claim on trust."""
        assert claim == self._host.has_canonical_format

    @property
    def T(self):
        return DeviceCsr(self._host.T)

    def __matmul__(self, other):
        assert other.dtype == self.dtype
        return wrapped(self._host @ unwrapped(other))

    def tocsr(self):
        return DeviceCsr(self._host.tocsr()) if self._host.format != "csr" else self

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


def raw_kernel(build, *source):
    kernel = build(*source)

    def launch(grid, block, arguments):
        LOG.append(("launch", 0))
        kernel(grid, block, unwrapped(arguments))

    return launch


def gemm_strided_batched(dtype, handle, op_a, op_b, m, n, k, alpha, *rest):
    """cuBLAS's routine, from its manual: column-major matrices, given by their addresses."""
    a, b, (beta,), c, (count,) = rest[:3], rest[3:6], rest[6:7], rest[7:10], rest[10:]

    def stack(height, width, transposed, address, leading, stride):
        height, width = (width, height) if transposed else (height, width)
        assert leading >= max(1, height)
        first = np.ctypeslib.as_array((np.ctypeslib.as_ctypes_type(dtype) * 1).from_address(address))
        view = as_strided(first, (count, height, width), np.multiply((stride, 1, leading), first.itemsize))
        return view.transpose(0, 2, 1) if transposed else view

    assert [stack(1, 1, False, factor, 1, 0)[0, 0, 0] for factor in (alpha, beta)] == [1, 0]
    stack(m, n, False, *c)[...] = stack(m, k, op_a, *a) @ stack(k, n, op_b, *b)


fake = SimpleNamespace(
    **{name: _checked(name) for name in _FUNCTIONS.split()},
    asarray=asarray,
    asnumpy=lambda array: array.get(),
    empty=empty,
    is_available=lambda: True,
    ndarray=DeviceArray,
    random=SimpleNamespace(
        default_rng=lambda seed: SimpleNamespace(
            standard_normal=on_device(np.random.default_rng(seed).standard_normal)
        )
    ),
    cuda=SimpleNamespace(
        Device=Device,
        memory=cupy.cuda.memory,
        get_cublas_handle=lambda: 0,
        cublas=SimpleNamespace(
            sgemmStridedBatched=partial(gemm_strided_batched, np.float32),
            dgemmStridedBatched=partial(gemm_strided_batched, np.float64),
        ),
    ),
)


def csr_array(parts, shape):
    LOG.append(("wait", 0))  # CuPy reads the ends of `indptr`.
    return DeviceCsr(sparse.csr_array(unwrapped(parts), shape))


fake_sparse = SimpleNamespace(csr_array=csr_array)


def to_device(values):
    return DeviceCsr(sparse.csr_matrix(values, copy=True)) if sparse.issparse(values) else asarray(values)
