"""Take a kernel through CuPy's own compilers without a GPU: to sm_90 code, and to C++ that the host runs.

This needs private parts of CuPy, which the package itself does without.
"""

import ctypes
import hashlib
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import cupy
import numpy as np
from cupy.cuda import compiler
from cupyx.jit import _compile, _cuda_typerules, _cuda_types

HEADER = Path(__file__).with_suffix(".h")


class Emulator:
    def __init__(self, folder):
        self.folder, self.built = folder, {}

    def launch(self, kernel, grid, block, arguments):
        """Take what `cupyx.jit`'s kernels take, with NumPy arrays for CuPy's."""
        types = tuple(map(_type_of, arguments))
        key = kernel._func, tuple(map(str, types))
        if key not in self.built:
            self.built[key] = self._build(kernel, types)
        held = [_as_struct(*pair) for pair in zip(arguments, types, strict=True)]
        fault = self.built[key](*grid, *block, (ctypes.c_void_p * len(held))(*(a.ctypes.data for a in held)))
        assert not fault, f"{kernel._func.__name__} {('', 'went out of bounds', 'deadlocked')[fault]}"

    def _build(self, kernel, types):
        result = _compile.transpile(
            kernel._func, ['extern "C"', "__global__"], kernel._mode, types, _cuda_types.void
        )
        call = ", ".join(f"*({kind}*)a[{k}]" for k, kind in enumerate(types))
        source = HEADER.read_text() + re.sub(r"(?m)^#include.*$", "", result.code)
        source += '\nextern "C" int go(int blocks, int threads, void** a)'
        source += f"{{ return run(blocks, threads, [=] {{ {result.func_name}({call}); }}); }}"
        library = self.folder / f"{hashlib.sha256(source.encode()).hexdigest()[:24]}.so"
        if not library.exists():
            assert _for_sm_90(result)[:4] == b"\x7fELF"
            with TemporaryDirectory(dir=self.folder) as scratch:
                command = [
                    "g++",
                    "-std=c++17",
                    "-O1",
                    "-U_FORTIFY_SOURCE",
                    "-w",
                    "-shared",
                    "-fPIC",
                    "-xc++",
                    "-",
                    "-o",
                    f"{scratch}/out",
                ]
                subprocess.run(command, input=source, text=True, check=True)
                Path(scratch, "out").replace(library)
        return ctypes.CDLL(str(library)).go


def _for_sm_90(result):
    core = cupy._core.core
    options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(result.options))
    headers = "".join(f"#include <{name}>\n" for name in core._cupy_header_list)
    options += ("--device-as-default-execution-space", "-ftz=true", "-arch=sm_90")
    return compiler._NVRTCProgram(headers + result.code, method="cubin").compile(options)[0]


def _type_of(value):
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous, "kernels index their arrays as contiguous"
        # Float32 stands in for the arrays above 2 GB, which CuPy indexes with 64 bits.
        return _cuda_types.CArray(value.dtype, value.ndim, True, value.dtype != np.float32)
    if not np.isscalar(value):
        raise TypeError(f"{type(value)} is not supported for RawKernel")
    return _cuda_typerules.get_ctype_from_scalar("numpy", value)


def _as_struct(value, kind):
    if isinstance(value, np.ndarray):
        return np.array([value.ctypes.data, *value.shape, 0, 0, 0, 0], np.int64)
    return np.array(value, kind.dtype)
