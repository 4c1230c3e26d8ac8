"""A problem over the blocks of a Dask collection."""

from sksg.backends.cluster.curvature import BlockCurvature
from sksg.backends.cluster.sums import BlockSum
from sksg.backends.cluster.sweeper import BlockSweeper
from sksg.core.sweep import Sweep


class BlockProblem(BlockSum):
    def curvature(self) -> BlockCurvature:
        return BlockCurvature(self)

    def sweeper(self, sweep: Sweep) -> BlockSweeper:
        return BlockSweeper(self, sweep)
