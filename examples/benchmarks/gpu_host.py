"""The host's time to queue a linear model's mini-batch step. It needs CuPy, but no GPU.

python -m examples.benchmarks.gpu_host

On a GPU the launches are real. Without one, the arrays are CuPy's own over no memory, and the compiled
`RawKernel.__call__` is left out: CuPy's packing of the arguments, and the driver.
"""

import timeit
from contextlib import ExitStack
from functools import partial
from unittest import mock

import cupy
import numpy as np

from sksg.backends import Objective
from sksg.backends.arrays.matrices import Dense
from sksg.backends.cuda.linear import CudaLinear
from sksg.backends.cuda.matrix import CUPY
from sksg.backends.cuda.sweeper import LinearSweeper
from sksg.core.dataset import Dataset
from sksg.core.penalty import Penalty
from sksg.core.sweep import Memory, Sweep, Table, Update
from sksg.formulas.losses import LOSSES
from sksg.solvers.sweeping import plain_step

# So few launches fit in the driver's queue, and the host never waits for the device.
STEPS, BATCH, FEATURES = 200, 256, 500


def unbacked(shape, dtype=float):
    memory = cupy.cuda.UnownedMemory(4096, 2**40, owner=None, device_id=0)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


def without_a_driver(stack):
    replacements = {
        "zeros": unbacked,
        "empty": unbacked,
        "arange": unbacked,
        "asarray": lambda values: unbacked(values.shape, values.dtype),
        "RawKernel": lambda *source: lambda grid, block, arguments: None,
    }
    stack.enter_context(mock.patch.multiple(cupy, **replacements))
    stack.enter_context(mock.patch.object(cupy._core, "_full_mask", lambda: 0xFFFFFFFF, create=True))


def microseconds(with_table, wait):
    n = STEPS * BATCH
    X = Dense(CUPY, (n, FEATURES), cupy.zeros((n, FEATURES)))
    objective = Objective(1, LOSSES["log_loss"].for_outputs(1), np.ones(1), Penalty(0, 1e-4), False)
    problem = CudaLinear(Dataset(X, np.ones((n, 1))), objective)
    table = Table(cupy.zeros((n, 1)), problem.zeros()) if with_table else None
    sweep = Sweep(problem.zeros(), Update(plain_step, idle="decays"), Memory(), BATCH, table)
    sweeper = LinearSweeper(problem, sweep, np.empty(0))
    plan, step_log = map(cupy.asarray, sweeper.plan_and_log(n, np.full(1, 0.01)))
    queue = partial(sweeper.queue, problem.physical(None), plan, step_log)
    return 1e6 * min(timeit.repeat(queue, wait, number=1, repeat=20)) / STEPS


def main():
    with ExitStack() as stack:
        if not (real := cupy.is_available()):
            without_a_driver(stack)
        print("With real launches:" if real else "Without a GPU, and so without CuPy's compiled launch:")
        wait = cupy.cuda.Device().synchronize if real else "pass"
        for name in ("SAGA", "SGD"):
            print(f"{microseconds(name == 'SAGA', wait):.1f} us per {name} step")


if __name__ == "__main__":
    main()
