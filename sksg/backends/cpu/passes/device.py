"""The CPU as a `Device`."""

import numpy as np

from sksg.backends.base.data import Device
from sksg.backends.cpu.passes.layers import CpuLayers
from sksg.backends.cpu.passes.losses import CpuLosses
from sksg.backends.cpu.passes.moments import column_moments
from sksg.compiling.jit import read_only

CPU = Device(np, read_only, np.asarray, CpuLosses, column_moments, CpuLayers)
