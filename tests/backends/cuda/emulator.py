"""Take a kernel's source through NVRTC to sm_90 code, and through g++ to code that the host runs.

This needs private parts of CuPy.
"""

import ctypes
import hashlib
import io
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import cupy
import numpy as np
from cupy.cuda import compiler

HEADER = Path(__file__).with_suffix(".h")
FLAGS = "-std=c++17", "-O1", "-U_FORTIFY_SOURCE", "-w", "-shared", "-fPIC", "-xc++"
MOST_REGISTERS = 128  # Two blocks of 256 threads then fit on a multiprocessor.


class Kernel:
    """Takes what CuPy's `RawKernel` takes, with NumPy arrays for CuPy's."""

    def __init__(self, folder, code, name, options):
        signature = re.search(rf"__global__ void {name}\((.*)\) {{", code)[1]
        self.name, self.types = (
            name,
            [each.rsplit(" ", 1)[0] for each in re.split(r", (?=CArray|[a-z ]+ \w+(?:,|$))", signature)],
        )
        call = ", ".join(f"argument<{kind}>(a[{k}])" for k, kind in enumerate(self.types))
        source = HEADER.read_text() + re.sub(r"(?m)^#include.*$", "", code)
        source += '\nextern "C" int go(int blocks, int threads, void** a)'
        source += f"{{ return run(blocks, threads, [=] {{ {name}({call}); }}); }}"
        library = folder / f"{hashlib.sha256(repr((source, options)).encode()).hexdigest()[:24]}.so"
        if not library.exists():
            registers, spilled = resources(code, options)
            assert registers <= MOST_REGISTERS and not spilled, (
                f"{name}: {registers} registers, {spilled} bytes spilled"
            )
            with TemporaryDirectory(dir=folder) as scratch:
                subprocess.run(
                    ["g++", *FLAGS, "-", "-o", f"{scratch}/out"], input=source, text=True, check=True
                )
                Path(scratch, "out").replace(library)
        self.run = ctypes.CDLL(str(library)).go

    def __call__(self, grid, block, arguments):
        held = [_packed(*pair) for pair in zip(arguments, self.types, strict=True)]
        fault = self.run(*grid, *block, (ctypes.c_void_p * len(held))(*(a.ctypes.data for a in held)))
        assert not fault, f"{self.name} {('', 'went out of bounds', 'deadlocked')[fault]}"


def resources(code, options):
    """Return the registers of a thread, and the bytes that they spill."""
    core, log = cupy._core.core, io.StringIO()
    options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(options))
    options += ("--device-as-default-execution-space", "-ftz=true", "-arch=sm_90", "--ptxas-options=-v")
    compiler._NVRTCProgram(code, method="cubin").compile(options, log)
    spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", log.getvalue())))
    return int(re.search(r"Used (\d+) registers", log.getvalue())[1]), spilled


def _packed(value, kind):
    """Lay out an argument as CuPy does, which goes by its own type and not by the kernel's."""
    assert isinstance(value, np.ndarray) == kind.startswith("CArray")
    if isinstance(value, np.ndarray):
        return np.array([value.ctypes.data, value.size, *value.shape, *value.strides], np.int64)
    return np.array(value)
