"""A stream's state between calls. A call changes it in place, and keeps what it touches so as to undo it."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sksg.backends.cpu.passes.reader import EMPTY
from sksg.backends.cpu.rows.access import RowCalls, Rows, aligned_zeros, row_size
from sksg.backends.cpu.rows.model import loss_address
from sksg.backends.cpu.rows.threads import piece_length
from sksg.backends.cpu.stream import layout as at
from sksg.backends.cpu.stream import learning, reading, scaler
from sksg.backends.cpu.stream.transfer import StartingModel, enter_model, moments_of
from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.core.scaling import ROUNDING, Scaler
from sksg.formulas.losses import Loss

_PADDING = 8


class Settings(NamedTuple):
    loss: Loss
    parameter: float | Array
    """The loss's. A negative width is in the target's standard units."""
    penalty: Penalty
    fit_intercept: bool
    standardize: bool
    rate: float
    memory: float
    alpha_factor: float = 0.0
    """Unless it is 0, `penalty` is multiplied by this times the closed form of the rows so far."""
    rounding: float = ROUNDING
    labels: Array | None = None
    """What stands for each class in the targets, in rising order. None for regression."""
    class_weights: Array | None = None
    balanced: bool = False
    factors: Array = EMPTY
    """Fixed standard units for the penalty, if any."""


class OnlineLearner:
    """`scale_free` over a model of `width` features. It takes C-ordered arrays and CSR matrices of floats."""

    def __init__(
        self, width: int, features: Array | None, lines: Array, outputs: Array, tally: Array
    ) -> None:
        """Copy a state as `saved` gives it."""
        if not at.is_consistent(width, features, lines, outputs, tally):
            raise ValueError("This saved stream is damaged: its arrays disagree.")
        self.width, self.n_outputs, self._calls = width, outputs.shape[1], RowCalls()
        self._state = at.State(EMPTY, np.array(outputs, order="C"), np.array(tally), None, None, EMPTY, EMPTY)
        self._kept: list[Any] = []
        self._dense: at.State | None = None  # The state that this call turned sparse.
        self._lay_out(lines, features, len(lines))

    @classmethod
    def start(
        cls, X: Any, n_outputs: int, settings: Settings, given: StartingModel | None = None
    ) -> OnlineLearner:
        width, dense, moments = X.shape[1], isinstance(X, np.ndarray), given and given.scaler.feature_moments
        seen = given.coef.any(axis=0) | (moments.peak > 0 if moments else False) if given else EMPTY
        known = np.arange(width) if dense else np.flatnonzero(seen)
        lines = np.zeros((len(known) + (not dense), at.WEIGHTS + 4 * n_outputs))
        outputs = np.zeros((at.OUTPUT_FIELDS, n_outputs))
        tally = np.zeros(at.CLASSES + 3 * (0 if settings.labels is None else len(settings.labels)))
        outputs[at.INVERSE], tally[at.USED], tally[at.RATE] = 1, len(lines), settings.rate
        tally[at.N_CLASSES] = len(tally[at.CLASSES :: 3])
        if given:
            enter_model(given, known, lines[int(not dense) :], outputs, tally)
        stream = cls(width, None if dense else np.append(0, known), lines, outputs, tally)
        stream.configure(settings)
        stream._review()
        return stream

    @property
    def n_classes(self) -> int:
        return int(self._state.tally[at.N_CLASSES])

    @property
    def penalty(self) -> Penalty:
        return self._shares().times(self._state.tally.item(at.ALPHA))

    @property
    def alpha(self) -> float:
        return self.penalty.l1 + self.penalty.l2

    def _shares(self) -> Penalty:
        return Penalty(self._state.tally.item(at.L1), self._state.tally.item(at.L2))

    @property
    def has_automatic_alpha(self) -> bool:
        return bool(self._state.tally[at.ALPHA_FACTOR])

    def set_alpha(self, alpha: float) -> None:
        """Let the closed form go on from this strength."""
        self._state.tally[at.ALPHA_FACTOR] *= alpha / self.alpha
        scaler.restate(self._state)

    def configure(self, settings: Settings) -> None:
        """Apply the settings to the rows to come."""
        self._keep()
        self._state = state = self._state._replace(factors=np.array(settings.factors))
        labels, loss = settings.labels, settings.loss
        kind = at.LABELS if labels is not None else at.COUNTS if loss.log_link else at.AMOUNTS
        linear = at.LINEAR if loss.parameter == "epsilon" else at.SCALE_FREE
        form = at.SOFTMAX if loss.softmax else at.PLAIN if loss.smooth else linear
        self._formula = loss_address(loss.function)
        tally = state.tally
        if not (tally[at.ALPHA_FACTOR] and settings.alpha_factor and self._shares() == settings.penalty):
            tally[at.ALPHA_FACTOR] = settings.alpha_factor
        tally[at.ROUNDING] = max(tally[at.ROUNDING], settings.rounding)
        state.tally[at.FORM : at.N_CLASSES] = (
            *(form, settings.penalty.l1, settings.penalty.l2, settings.fit_intercept, settings.standardize),
            *(kind, settings.rate, settings.memory, settings.balanced),
        )
        if labels is not None:
            state.tally[at.CLASSES :: 3] = labels
            state.tally[at.CLASSES + 1 :: 3] = 1 if settings.class_weights is None else settings.class_weights
        state.outputs[at.GIVEN_PARAMETER] = settings.parameter
        scaler.restate(state)

    def accepts(self, X: Any, targets: Array, weights: Array) -> bool:
        """Return whether a chunk is valid as it stands, and has some weight."""
        rows, call = self._calls.of(X)
        return call(reading.accepts, self._state.tally, rows, self.width, targets, weights)

    def learn(self, X: Any, targets: Array, weights: Array, order: Array) -> float:
        """Learn from valid rows; return their mean loss at the time. `commit` or `undo` must follow."""
        if (self._state.slots is None) != isinstance(X, np.ndarray):
            X = self._as_sparse(X)
        rows, call = self._calls.of(X)
        self._prepare(rows)
        state, done, n = self._state, 0, len(order)
        tally, length = state.tally, n if n == 1 else piece_length(16 * row_size(X) * self.n_outputs)
        tally[at.LOSS] = 0
        while done < n:
            done = call(
                learning.learn,
                state,
                self._formula,
                rows,
                targets,
                weights,
                order,
                done,
                min(done + length, n),
            )
            if not tally.item(at.NEXT_REVIEW):
                self._keep_table()
                self._review()
        if not (loss := tally.item(at.LOSS)) < math.inf:
            raise ValueError("The scores overflow on this chunk. Check any coefficients that were assigned.")
        return loss / n

    def commit(self) -> None:
        self._kept, self._dense = [], None

    def undo(self) -> None:
        """Restore the state of the last `commit`."""
        if self._kept:
            tally, outputs, *parts = self._kept
            if self._dense:
                self._state, self._dense, parts = self._dense, None, []
                tally[at.USED] = self.width
            state = self._state
            for where, values in reversed(parts):
                state.table[where] = values
            if state.slots is not None and state.lists is not None:
                new = slice(int(tally[at.USED]), int(state.tally[at.USED]))
                state.slots[state.lists[0, new]], state.table[new] = 0, 0
            state.tally[:], state.outputs[:], self._kept = tally, outputs, []
            self._list_centred()

    def scores(self, X: Any) -> Array | None:
        """Return None if `X` needs the full checks, or is better served by `coefficients`."""
        state, dense = self._state, type(X) is np.ndarray
        if (state.slots is None) != dense or (len(X) > 4 if dense else len(X.data) > 4 * self.width):
            return None
        (rows, call), out = self._calls.of(X), np.empty((len(X) if dense else X.shape[0], self.n_outputs))
        return out if call(reading.scores, state, rows, self.width, out) else None

    def coefficients(self) -> tuple[Array, Array]:
        coef, intercept = np.zeros((self.width, self.n_outputs)).T, np.zeros(self.n_outputs)
        reading.coefficients(self._state, coef.T, intercept)
        return coef, intercept

    def exported(self) -> StartingModel:
        """Return the model and the statistics, for another solver or stream to carry on from."""
        (_, outputs, tally, _, lists, _, _), lines = self._state, np.zeros((self.width, at.WEIGHTS))
        own, weight = self._lines()[:, : at.WEIGHTS], tally.item(at.TOTAL_WEIGHT)
        lines[slice(None) if lists is None else lists[0, : len(own)]] = own
        targets = None if tally[at.TARGETS] == at.LABELS else moments_of(outputs.T, weight)
        centres, log_link = bool(tally[at.BIAS]), bool(tally[at.TARGETS] == at.COUNTS)
        units = Scaler(moments_of(lines, weight), targets, centres, log_link, tally.item(at.ROUNDING))
        experience = np.full(self.n_outputs, tally[at.SQUARED_SLOPE] * min(tally[at.CLOCK], tally[at.MEMORY]))
        totals = tally[at.CLASSES + 2 :: 3].copy() if tally[at.BALANCED] else None
        return StartingModel(*self.coefficients(), units, int(tally[at.CLOCK]), experience, totals)

    def saved(self) -> dict[str, Any]:
        state, lines = self._state, self._lines()
        features = None if state.lists is None else state.lists[0, : len(lines)].copy()
        arrays = {"lines": lines.copy(), "outputs": state.outputs.copy(), "tally": state.tally.copy()}
        return {"width": self.width, "features": features, **arrays}

    def _lines(self) -> Array:
        table, used = self._state.table, int(self._state.tally[at.USED])
        return table.T[:used] if self._state.slots is None else table[:used]

    def _lay_out(self, lines: Array, features: Array | None, capacity: int) -> None:
        slots = lists = None
        if features is None:
            capacity = -(-capacity // _PADDING) * _PADDING
            table = aligned_zeros(lines.shape[1] * capacity).reshape(-1, capacity)
            table.T[: len(lines)] = lines
        else:
            table, lists = np.zeros((capacity, lines.shape[1])), np.zeros((3, capacity), np.int64)
            table[: len(lines)], lists[0, : len(lines)] = lines, features
            if (slots := self._state.slots) is None:
                slots = np.zeros(self.width, np.int32)
                slots[features[1:]] = np.arange(1, len(features))
        scratch, tally = aligned_zeros(capacity + self.n_outputs), self._state.tally.copy()
        tally[at.USED] = len(lines)
        self._state = self._state._replace(
            table=table, tally=tally, slots=slots, lists=lists, scratch=scratch
        )
        self._list_centred()

    def _as_sparse(self, X: Any) -> Any:
        """Once a stream has had a sparse chunk, its table and all its chunks are sparse."""
        if isinstance(X, np.ndarray):
            return sparse.csr_array(X)
        self._keep()
        lines, self._dense = self._lines(), self._state
        self._lay_out(np.vstack([0 * lines[:1], lines]), np.append(0, np.arange(self.width)), self.width + 1)
        self._kept[0][at.USED] += 1
        return X

    def _list_centred(self) -> None:
        if self._state.lists is not None:
            centred = np.flatnonzero(self._lines()[:, at.CENTRE])
            self._state.lists[1, : len(centred)], self._state.tally[at.N_CENTRED] = centred, len(centred)

    def _prepare(self, rows: Rows) -> None:
        """Make room for the chunk's features, and keep what `undo` needs."""
        self._keep()
        table, _, tally, slots, lists, _, _ = self._state
        if slots is None or lists is None or rows.columns is None or rows.starts is None:
            self._kept.append((..., table.copy()))
            return
        used, columns = int(tally.item(at.USED)), rows.columns[: rows.starts.item(-1)]
        if len(columns) < used:
            touched = np.concatenate([slots.take(columns), lists[1, : int(tally.item(at.N_CENTRED))]])
            self._kept.append((touched, table.take(touched, axis=0)))
        else:
            self._keep_table()
        while not self._calls.of_type(columns)(reading.assign_lines, self._state, columns):
            self._grow()

    def _grow(self) -> None:
        lines, lists = self._lines(), self._state.lists
        assert lists is not None
        self._lay_out(lines, lists[0, : len(lines)], min(max(4 * len(lines), 1024), self.width + 1))

    def _keep(self) -> None:
        self._kept = self._kept or [self._state.tally.copy(), self._state.outputs.copy()]

    def _keep_table(self) -> None:
        if len(self._kept) == 2 or isinstance(self._kept[-1][0], np.ndarray):
            used = slice(int(self._kept[0][at.USED]))
            self._kept.append((used, self._state.table[used].copy()))

    def _review(self) -> None:
        self._calls.of_type(self._state.slots)(scaler.review, self._state)
