"""The streaming classifier: five heads on product-state kernels, combined online. It is ours.

Work that is costly happens at fixed row counts, the ends of epochs. A block is cut there, so
feeding rows one at a time or in blocks of any size gives the same model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .angles import Angles
from .backend import Backend, one_thread, states
from .combiner import Combiner, combine, gather, surprise
from .encoding import Encoding
from .ledger import Ledger
from .memory import LongMemory, choose_anchors
from .monitor import Drift, Monitor
from .presets import Preset
from .recent import Recent
from .state import Part, widen

# Epochs are short at first, for sensible answers from the first rows.
_EARLY = (1, 2, 4, 8, 16, 25, 50, 75)
_PREDICT_BLOCK = 1024
_MAX_DRIFTS = 1000
_NO_LABELS, _NOTHING_TOLD = np.zeros(0, np.int64), np.zeros((0, 0, 0))


class _Look(NamedTuple):
    """What the heads make of some rows before their labels are known."""

    values: np.ndarray
    states: np.ndarray
    columns: np.ndarray
    cross: np.ndarray
    reach: np.ndarray
    scores: np.ndarray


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
        self.epoch_start_, self.epoch_end_ = 0, 1
        self.concept_start_, self.refresh_at_ = 0, 0
        # The buffer holds whole epochs; the current one gathers beside it.
        self.X_, self.y_ = np.zeros((0, 0)), np.zeros(0, np.int64)
        self.new_X_, self.new_y_ = np.zeros((preset.epoch, 0)), np.zeros(preset.epoch, np.int64)
        self.wrong_ = np.zeros(preset.epoch)
        self.columns_ = np.zeros((self.recent_.capacity, 0))  # of the recent head's rows
        self.drifts_: list[Drift] = []
        self._last_look: tuple[bytes, _Look] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_last_look": None}

    def add_features(self, categorical: Sequence[bool]) -> None:
        """Append columns, which earlier rows are taken to have lacked."""
        self.categorical_ = np.concatenate([self.categorical_, np.array(categorical, bool)])
        self.X_ = widen(self.X_, len(self.categorical_), np.nan)
        self.new_X_ = widen(self.new_X_, len(self.categorical_), np.nan)

    def add_class(self) -> None:
        self.classes_ += 1
        for part in (self.memory_, self.recent_, self.combiner_):
            part.add_classes(self.classes_)
        self._last_look = None

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Probabilities (n, K) for rows that each might come next."""
        if len(X) == 1:
            return self._predict_block(X)
        with one_thread():
            starts = range(0, len(X), _PREDICT_BLOCK)
            return np.concatenate([self._predict_block(X[i : i + _PREDICT_BLOCK]) for i in starts])

    def _predict_block(self, X: np.ndarray) -> np.ndarray:
        look = self._look(X, in_turn=False)
        p, _ = combine(
            look.scores,
            look.values,
            _NO_LABELS,
            _NOTHING_TOLD,
            self.balanced,
            *self.combiner_.state,
        )
        self.ledger_.note(X, look.scores)
        return p

    def learn(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Learn from rows in order. Returns each one's probabilities from just before its label."""
        if 1 == len(y) < self.epoch_end_ - self.rows_:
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

    def _look(self, X: np.ndarray, *, in_turn: bool) -> _Look:
        # Predicting a row and then learning it is the common case, so the work is done once.
        key = X.tobytes() if len(X) == 1 else b""
        if key and self._last_look and self._last_look[0] == key:
            return self._last_look[1]
        values = self.encoding_(X)
        qubits = states(values, self.angles_.phi_)
        columns = self.memory_.columns(qubits)
        cross, reach = self.recent_.look(qubits, in_turn=in_turn)
        scores = gather(columns @ self.memory_.weights_, self.recent_.predict(reach))
        look = _Look(values, qubits, columns, cross, reach, scores)
        self._last_look = (key, look) if key else None
        return look

    def _learn_block(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        values, qubits, columns, cross, reach, scores = self._look(X, in_turn=True)
        self._last_look = None
        held, new = self.recent_.count_, self.rows_ - self.epoch_start_
        self.columns_[held : held + len(y)] = columns
        if len(y) == 1:
            self.recent_.extend_one(qubits, cross, reach, surprise(scores, y))
        else:
            scores[:, 2] += self.recent_.extend(qubits, cross, reach, surprise(scores, y))
        told = self.ledger_.settle(X, self.classes_)
        p, wrong = combine(scores, values, y, told, self.balanced, *self.combiner_.state)
        rows = slice(new, new + len(y))
        self.new_X_[rows], self.new_y_[rows], self.wrong_[rows] = X, y, wrong
        self.rows_ += len(y)
        return p

    def _end_epoch(self) -> None:
        size, preset, held = self.rows_ - self.epoch_start_, self.preset, self.recent_.count_
        self.X_ = np.concatenate([self.X_[size - preset.buffer :], self.new_X_[:size]])
        self.y_ = np.concatenate([self.y_[size - preset.buffer :], self.new_y_[:size]])
        self.epoch_start_ = self.rows_
        later = (self.rows_ // preset.epoch + 1) * preset.epoch
        self.epoch_end_ = next((end for end in _EARLY if end > self.rows_), later)
        columns, targets = self.columns_[held - size : held], self._targets(size)
        if jump := self.monitor_.jump(self.wrong_[:size]):
            self._report(*jump)
        if rows := self.monitor_.reversal(columns @ self.memory_.weights_[0], targets):
            self.concept_start_, self.refresh_at_ = self.rows_ - rows, 0
        if self.rows_ >= self.refresh_at_ or self.encoding_.lacks(
            self.X_[-size:], self.categorical_
        ):
            self._refresh()
            return
        self.memory_.learn(columns, targets)
        kept = min(held, preset.recent)
        self.columns_[:kept] = self.columns_[held - kept : held]
        self.recent_.keep(self._residuals(kept))

    def _refresh(self) -> None:
        """Renew the encoding, φ and the anchors, and relearn the buffer under them."""
        preset, age = self.preset, self.rows_ - self.concept_start_
        rng = np.random.default_rng([self.seed_, self.rows_])
        self.refresh_at_ = self.rows_ + min(preset.refresh, max(1, 3 * age // 4))
        earlier = self.encoding_.fit(self.X_, self.categorical_)
        self.combiner_.follow(earlier)
        self.angles_.follow(earlier, self.encoding_.varies_)
        values, y = self.encoding_(self.X_[-age:]), self.y_[-age:]
        if len(y) >= 50:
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
        return (self.y_[-rows:, None] == np.arange(self.classes_)).astype(float)

    def _residuals(self, rows: int) -> np.ndarray:
        return self._targets(rows) - self.columns_[:rows] @ self.memory_.weights_[0]

    def _report(self, ago: int, before: float, after: float) -> None:
        """Record a drift, with the features whose means moved by half a standard deviation."""
        values = self.encoding_(self.X_[-ago - 500 :])
        shift = np.abs(values[-ago:].mean(0) - values[:-ago].mean(0))
        order = np.argsort(-shift)
        moved = list(dict.fromkeys(self.encoding_.source_[order[shift[order] > 0.5]].tolist()))
        drift = Drift(self.rows_ - ago, self.rows_, before, after, moved[:5])
        self.drifts_ = [*self.drifts_[1 - _MAX_DRIFTS :], drift]

    def importances(self) -> np.ndarray:
        """Each column's share (d,) of the kernel's distance."""
        values = self.encoding_(self.X_[-1000:])
        share = self.angles_.phi_**2 * values.var(0) if len(values) else np.zeros(0)
        total = np.bincount(self.encoding_.source_, share, len(self.categorical_))
        return total / (total.sum() or 1)
