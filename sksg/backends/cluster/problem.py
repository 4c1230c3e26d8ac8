"""A problem over the blocks of a Dask collection."""

from functools import partial

import numpy as np
from scipy import sparse

from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.problem import Objective
from sksg.backends.cluster.curvature import BlockCurvature
from sksg.backends.cluster.sums import BlockSum
from sksg.backends.cluster.sweeper import BlockSweeper
from sksg.core.dataset import Dataset
from sksg.core.sweep import Sweep


class BlockProblem(BlockSum):
    def curvature(self) -> BlockCurvature:
        return BlockCurvature(self)

    def on_host(self, count: float, least: int) -> tuple[Dataset, Objective]:
        """Fetch from each block its share of `LinearProblem.on_host`."""
        parts, objectives = zip(
            *self.blocks.each(partial(_share_of, count, least), self.shares.tolist()), strict=True
        )
        matrices = [part.X for part in parts]
        dense = not any(map(sparse.issparse, matrices))
        X = np.vstack(matrices) if dense else sparse.vstack(list(map(sparse.csr_array, matrices)), "csr")
        weights = None if parts[0].weights is None else np.concatenate([part.weights for part in parts])
        return Dataset(X, np.vstack([part.targets for part in parts]), weights), objectives[0]

    def sweeper(self, sweep: Sweep) -> BlockSweeper:
        return BlockSweeper(self, sweep)


def _share_of(count: float, least: int, local: LinearProblem, share: float) -> tuple[Dataset, Objective]:
    return local.on_host(max(1, round(count * share)), max(1, round(least * share)), share)
