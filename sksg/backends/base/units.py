"""Apply standard units to a linear model and its gradient, instead of to each entry of X.

A layout is the width, the outputs, and whether the weights lie feature by feature.
"""

import numpy as np
from numba.extending import register_jitable

from sksg.compiling.jit import Kernel
from sksg.core.problem import Array


@register_jitable
def _strides(layout: tuple[int, int, bool]) -> tuple[int, int]:
    width, outputs, sparse = layout
    return (outputs, 1) if sparse else (1, width)


@Kernel
def to_raw(x: Array, centre: Array, factor: Array, layout: tuple[int, int, bool], out: Array) -> None:
    (width, outputs, _), (per_feature, per_output) = layout, _strides(layout)
    for k in range(outputs):
        shift = 0.0
        for j in range(width):
            at = np.uint64(j * per_feature + k * per_output)
            out[at] = x[at] * factor[j]
            shift += out[at] * centre[j]
        out[width * outputs + k] = x[width * outputs + k] - shift


@Kernel
def to_standard(gradient: Array, centre: Array, factor: Array, layout: tuple[int, int, bool]) -> None:
    (width, outputs, _), (per_feature, per_output) = layout, _strides(layout)
    for k in range(outputs):
        total = gradient[width * outputs + k]
        for j in range(width):
            at = np.uint64(j * per_feature + k * per_output)
            gradient[at] = (gradient[at] - centre[j] * total) * factor[j]
