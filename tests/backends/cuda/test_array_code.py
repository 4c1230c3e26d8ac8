"""The array backend runs on device arrays as it is."""

import pytest

from sksg.backends.arrays.linear import ArrayLinear, array_device
from sksg.backends.choice import choose
from tests.backends.test_arrays import CASES, assert_agrees_with_kernels


@pytest.mark.parametrize(("task", "loss"), CASES)
def test_passes_and_hessians_agree(to_device, task, loss):
    gpu = choose("cupy", None).device

    class OnDevice(ArrayLinear):
        device = array_device(gpu.xp, gpu.get)

    assert_agrees_with_kernels(OnDevice, task, loss, True, True)
