"""Find the least of a criterion over a grid of strengths, in few trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from sksg.core.algebra import TINY

# A strength is `10 ** (level / 4)`. Half a level costs about 0.1% of the loss, and on a fixed grid the choice
# does not follow the last digits of a criterion.
_LEVELS_PER_DECADE = 4
WEAKEST = -14 * _LEVELS_PER_DECADE
"""The level at which the penalty is lost in the rounding of a Hessian."""
_USUAL_DECADES = 3  # Below the first trial. Real tables seldom want a weaker penalty.
_MOST_JAGGED = 1.2  # A loss that rises by more than this factor in one stride is past its least.
_L2_STRIDE, _L1_STRIDE = 3, 2  # Levels. A weight shrinks more gradually under L2.


def alpha_at(level: int) -> float:
    return 10 ** (level / _LEVELS_PER_DECADE)


def level_of(alpha: float) -> int:
    return round(_LEVELS_PER_DECADE * math.log10(alpha))


def unusual_decades(first: int, level: int) -> float:
    """Return how far a level lies below the usual range, for a search that began at `first`."""
    return max(0.0, (first - level) / _LEVELS_PER_DECADE - _USUAL_DECADES)


class Trial(NamedTuple):
    loss: float
    """The estimate of the held-out loss."""
    n_nonzero: int


@dataclass
class Search:
    """Walks downhill from a level, and refines the best one by a parabola."""

    criterion: Callable[[int], Trial]
    strongest: int
    has_l1: bool
    negligible: float
    """The fall in the loss that a stride to a weaker penalty must bring. So a tie goes to the stronger."""
    caution: Callable[[int, float], float] = lambda level, loss: 0.0
    """What else counts against a level, given its loss."""
    weakest: int = WEAKEST
    trials: dict[int, Trial] = field(default_factory=dict)

    @property
    def best(self) -> int:
        return min(self.trials, key=self.score)

    def score(self, level: int) -> float:
        if level not in self.trials:
            self.trials[level] = self.criterion(level)
        loss = self.trials[level].loss
        if not loss < math.inf:
            return math.inf
        return loss - self.negligible * level / self._stride + self.caution(level, loss)

    def walk(self, start: int) -> None:
        """Under L1, stronger comes first: where the rows are fitted exactly, any small dip would mislead."""
        stride = self._stride if self.has_l1 else -self._stride
        if not self._descend(start, stride):
            self._descend(start, -stride)

    def conclude(self, checked: bool = False) -> int:
        """Return the level to use. Unless `checked`, with its neighbours, it may be only the parabola's."""
        best, stride = self.best, self._stride
        if not (best - stride in self.trials and best + stride in self.trials):
            return best
        below, middle, above = (self.score(best + side) for side in (-stride, 0, stride))
        slope, curvature = (above - below) / 2, above + below - 2 * middle
        if not 0 < curvature < math.inf:
            return best
        level = best + round(-stride * slope / curvature)
        if checked:
            level = min(best, level, key=self.score)
            return min(level, level - 1, level + 1, key=self.score)
        if level not in self.trials:
            # Through the logarithms, so that a loss that falls by orders of magnitude stays positive.
            t = (level - best) / stride
            powers = {-stride: t * (t - 1) / 2, 0: 1 - t * t, stride: t * (t + 1) / 2}
            loss = math.prod(max(self.trials[best + side].loss, TINY) ** powers[side] for side in powers)
            self.trials[level] = self.trials[best]._replace(loss=loss)
        return level

    @property
    def _stride(self) -> int:
        return _L1_STRIDE if self.has_l1 else _L2_STRIDE

    def _descend(self, level: int, stride: int) -> bool:
        """Go on while the score falls; return whether it has. Under L1 it is jagged, so may rise once."""
        first = least = self.score(level)
        rises = 0
        while rises <= self.has_l1 and (
            level + stride >= self.weakest
            if stride < 0
            else level < self.strongest and self.trials[level].n_nonzero
        ):
            score = self.score(level := level + stride)
            # Until a weight enters the model, nothing can change. An infinite score shows no way either.
            waiting = not self.trials[level].n_nonzero if stride < 0 else least == math.inf
            if score < least:
                least, rises = score, 0
            elif not waiting:
                rises += 1 + (self.trials[level].loss > _MOST_JAGGED * self.trials[level - stride].loss)
        return least < first
