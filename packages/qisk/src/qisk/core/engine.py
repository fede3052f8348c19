"""The streaming classifier: five heads on product-state kernels, combined online. It is ours.

Work that is costly happens at fixed row counts, the ends of epochs. A block is cut there, so
feeding rows one at a time or in blocks of any size gives the same model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .angles import Angles
from .backend import Backend, one_thread, states
from .combiner import RECENT, Combiner, combine, innovations, stack_scores
from .encoding import Encoding
from .ledger import Ledger
from .memory import LongMemory, choose_anchors
from .monitor import Drift, Monitor
from .presets import Preset
from .recent import Recent
from .state import Part, widen

# Epochs are short at first, for sensible answers from the first rows.
EARLY_EPOCH_ENDS = (1, 2, 4, 8, 16, 25, 50, 75)
PREDICT_BLOCK = 1024  # rows; their kernel columns stay in the processor's cache
MIN_ROWS_FOR_ANGLES = 50  # with fewer, φ would fit the noise
# A young concept is refreshed each time that its age has grown by this share.
REFRESH_GROWTH = 0.75
MAX_DRIFTS = 1000
# A drift names the features whose means moved by this many standard deviations from those of the
# rows before it.
MOVED_SIGMAS = 0.5
MOVED_BASELINE_ROWS = 500
MOVED_NAMED = 5
IMPORTANCE_ROWS = 1000

_NO_LABELS = np.zeros(0, np.int64)
_NONE_SERVED = np.zeros((0, 0, 0))


class _Forward(NamedTuple):
    """What the heads make of b rows before their labels are known."""

    values: np.ndarray  # (b, q), standardised
    states: np.ndarray  # (2, q, b)
    columns: np.ndarray  # (b, m), the kernel against the anchors
    cross: np.ndarray  # (b, n), the kernel against the recent rows
    whitened: np.ndarray  # (b, n), the same after the recent head's L⁻¹
    scores: np.ndarray  # (b, H, K)


class Engine(Part):
    """Rows are (n, d) floats with NaN for missing; classes are numbered in order of appearance."""

    def __init__(self, preset: Preset, backend: Backend, *, balanced: bool, seed: int) -> None:
        self.preset = preset
        self.balanced = balanced
        self.seed_ = seed
        self.encoding_ = Encoding()
        self.angles_ = Angles()
        self.memory_ = LongMemory(backend)
        self.recent_ = Recent(backend, preset.recent + preset.epoch)
        self.combiner_ = Combiner()
        self.monitor_ = Monitor()
        self.ledger_ = Ledger()
        self.categorical_ = np.zeros(0, bool)
        self.classes_ = 0
        self.rows_ = 0  # learned so far
        self.epoch_start_ = 0
        self.epoch_end_ = 1
        self.concept_start_ = 0  # the row of the last reversal; older rows are not relearned
        self.refresh_at_ = 0
        # The buffer holds whole epochs; the current one gathers beside it.
        self.X_ = np.zeros((0, 0))
        self.y_ = np.zeros(0, np.int64)
        self.new_X_ = np.zeros((preset.epoch, 0))
        self.new_y_ = np.zeros(preset.epoch, np.int64)
        self.wrong_ = np.zeros(preset.epoch)
        self.columns_ = np.zeros((self.recent_.capacity, 0))  # of the recent head's rows
        self.drifts_: list[Drift] = []
        self._last_forward: tuple[bytes, _Forward] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_last_forward": None}

    def add_features(self, categorical: Sequence[bool]) -> None:
        """Append columns, which earlier rows are taken to have lacked."""
        self.categorical_ = np.concatenate([self.categorical_, np.array(categorical, bool)])
        self.X_ = widen(self.X_, len(self.categorical_), np.nan)
        self.new_X_ = widen(self.new_X_, len(self.categorical_), np.nan)

    def add_class(self) -> None:
        self.classes_ += 1
        for part in (self.memory_, self.recent_, self.combiner_):
            part.add_classes(self.classes_)
        self._last_forward = None

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Probabilities (n, K) for rows that each might come next."""
        if len(X) == 1:  # limiting the threads would cost more than the row
            return self._predict_block(X)
        with one_thread():
            starts = range(0, len(X), PREDICT_BLOCK)
            return np.concatenate([self._predict_block(X[i : i + PREDICT_BLOCK]) for i in starts])

    def learn(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Learn from rows in order. Returns each one's probabilities from just before its label."""
        if len(y) == 1 and self.rows_ + 1 < self.epoch_end_:
            return self._learn_block(X, y)
        parts = [np.zeros((0, self.classes_))]
        with one_thread():
            while len(y):
                room = self.epoch_end_ - self.rows_
                parts.append(self._learn_block(X[:room], y[:room]))
                X, y = X[room:], y[room:]
                if self.rows_ == self.epoch_end_:
                    self._end_epoch()
        return np.concatenate(parts)

    def importances(self) -> np.ndarray:
        """Each column's share (d,) of the kernel's distance."""
        values = self.encoding_(self.X_[-IMPORTANCE_ROWS:])
        share = self.angles_.phi_**2 * values.var(0) if len(values) else np.zeros(0)
        total = np.bincount(self.encoding_.source_, share, len(self.categorical_))
        return total / (total.sum() or 1)

    def _forward(self, X: np.ndarray, *, in_turn: bool) -> _Forward:
        # Predicting a row and then learning it is the common case, so the work is done once.
        key = X.tobytes() if len(X) == 1 else b""
        if key and self._last_forward and self._last_forward[0] == key:
            return self._last_forward[1]
        values = self.encoding_(X)
        qubits = states(values, self.angles_.phi_)
        columns = self.memory_.columns(qubits)
        cross, whitened = self.recent_.project(qubits, in_turn=in_turn)
        scores = stack_scores(columns @ self.memory_.weights_, self.recent_.predict(whitened))
        forward = _Forward(values, qubits, columns, cross, whitened, scores)
        self._last_forward = (key, forward) if key else None
        return forward

    def _predict_block(self, X: np.ndarray) -> np.ndarray:
        forward = self._forward(X, in_turn=False)
        state = self.combiner_.state
        p, _ = combine(
            forward.scores, forward.values, _NO_LABELS, _NONE_SERVED, self.balanced, *state
        )
        self.ledger_.note(X, forward.scores)
        return p

    def _learn_block(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Learn from rows that all lie in the current epoch."""
        values, qubits, columns, cross, whitened, scores = self._forward(X, in_turn=True)
        self._last_forward = None

        held = self.recent_.count_
        self.columns_[held : held + len(y)] = columns
        residuals = innovations(scores, y)
        if len(y) == 1:
            self.recent_.extend_one(qubits, cross, whitened, residuals)
        else:
            scores[:, RECENT] += self.recent_.extend(qubits, cross, whitened, residuals)

        served = self.ledger_.settle(X, self.classes_)
        p, wrong = combine(scores, values, y, served, self.balanced, *self.combiner_.state)

        first = self.rows_ - self.epoch_start_
        rows = slice(first, first + len(y))
        self.new_X_[rows] = X
        self.new_y_[rows] = y
        self.wrong_[rows] = wrong
        self.rows_ += len(y)
        return p

    def _end_epoch(self) -> None:
        """Move the epoch's rows to the buffer, look for drift, and solve the memory again."""
        size = self.rows_ - self.epoch_start_
        room = self.preset.buffer - size
        self.X_ = np.concatenate([self.X_[-room:], self.new_X_[:size]])
        self.y_ = np.concatenate([self.y_[-room:], self.new_y_[:size]])
        self.epoch_start_ = self.rows_
        next_regular_end = (self.rows_ // self.preset.epoch + 1) * self.preset.epoch
        early_ends = (end for end in EARLY_EPOCH_ENDS if end > self.rows_)
        self.epoch_end_ = next(early_ends, next_regular_end)

        held = self.recent_.count_
        columns = self.columns_[held - size : held]
        targets = self._targets(size)
        if jump := self.monitor_.jump(self.wrong_[:size]):
            self._report(*jump)
        if reversed_rows := self.monitor_.reversal(columns @ self.memory_.weights_[0], targets):
            self.concept_start_ = self.rows_ - reversed_rows
            self.refresh_at_ = 0

        is_due = self.rows_ >= self.refresh_at_
        if is_due or self.encoding_.lacks(self.X_[-size:], self.categorical_):
            self._refresh()
        else:
            self.memory_.learn(columns, targets)
            kept = min(held, self.preset.recent)
            self.columns_[:kept] = self.columns_[held - kept : held]
            self.recent_.keep(self._residuals(kept))

    def _refresh(self) -> None:
        """Renew the encoding, φ and the anchors, and relearn the buffer under them."""
        preset = self.preset
        age = self.rows_ - self.concept_start_
        rng = np.random.default_rng([self.seed_, self.rows_])
        self.refresh_at_ = self.rows_ + min(preset.refresh, max(1, int(REFRESH_GROWTH * age)))

        earlier = self.encoding_.fit(self.X_, self.categorical_)
        self.combiner_.follow(earlier)
        self.angles_.follow(earlier, self.encoding_.varies_)
        values = self.encoding_(self.X_[-age:])
        y = self.y_[-age:]
        if len(y) >= MIN_ROWS_FOR_ANGLES:
            self.angles_.train(values, y, self.encoding_.varies_, preset.steps, rng)

        qubits = states(values, self.angles_.phi_)
        anchors = choose_anchors(values, preset.anchors, rng)
        self.memory_.reset(states(anchors, self.angles_.phi_), self.classes_)
        columns = self.memory_.columns(qubits)
        self.memory_.learn(columns, self._targets(len(y)))

        kept = min(len(y), preset.recent)
        self.columns_ = np.zeros((self.recent_.capacity, columns.shape[1]))
        self.columns_[:kept] = columns[-kept:]
        self.recent_.reset(qubits[:, :, -kept:].copy(), self._residuals(kept))

    def _targets(self, rows: int) -> np.ndarray:
        """The buffer's last labels, one-hot (rows, K)."""
        return (self.y_[-rows:, None] == np.arange(self.classes_)).astype(float)

    def _residuals(self, rows: int) -> np.ndarray:
        """What the long memory leaves unexplained of the recent head's rows."""
        return self._targets(rows) - self.columns_[:rows] @ self.memory_.weights_[0]

    def _report(self, ago: int, before: float, after: float) -> None:
        """Record that the error jumped `ago` rows back, with the features that moved then."""
        values = self.encoding_(self.X_[-ago - MOVED_BASELINE_ROWS :])
        shift = np.abs(values[-ago:].mean(0) - values[:-ago].mean(0))
        order = np.argsort(-shift)
        columns = self.encoding_.source_[order[shift[order] > MOVED_SIGMAS]]
        moved = list(dict.fromkeys(columns.tolist()))[:MOVED_NAMED]
        drift = Drift(self.rows_ - ago, self.rows_, before, after, moved)
        self.drifts_ = [*self.drifts_, drift][-MAX_DRIFTS:]
