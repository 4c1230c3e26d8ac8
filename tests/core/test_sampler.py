from collections import Counter

import numpy as np
import pytest
from scipy import stats

from sksg.core.sampler import Sampler


@pytest.mark.parametrize(
    ("draw", "n_outcomes"),
    [
        (lambda sampler: sampler.shuffled(np.arange(4)), 24),
        (lambda sampler: sampler.subset(5, 3), 60),
        (lambda sampler: sampler.with_replacement(3, 3), 27),
    ],
)
def test_every_outcome_is_equally_likely(draw, n_outcomes):
    sampler = Sampler(0)
    counts = Counter(tuple(draw(sampler)) for _ in range(12000))
    assert len(counts) == n_outcomes
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_two_integers_are_the_whole_state():
    sampler = Sampler(7)
    sampler.subset(100, 60)
    assert (Sampler(7, 1).subset(100, 60) == sampler.subset(100, 60)).all()
