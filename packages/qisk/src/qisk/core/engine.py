"""The streaming classifier: heads on product-state kernels, combined online. It is ours.

Work that is costly happens at fixed row counts, the ends of epochs. A block is cut there, so
feeding rows one at a time or in blocks of any size gives the same model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .angles import Angles
from .backend import Backend, one_thread, states
from .combiner import HEADS, RECENT, Combiner, combine, decide, innovations, stack_scores
from .encoding import Encoding
from .history import History
from .late import LATE_HEADS, LateHeads
from .ledger import NO_CHOICE, Entry, Ledger, row_keys
from .memory import LongMemory, choose_anchors
from .monitor import MAX_DRIFTS, Drift, Monitor, moved_columns, with_faults
from .one_row import Forward, empty_forward, learn_one, predict_one
from .pace import PROMPT_ROWS, Pace
from .presets import Preset
from .recent import Recent, time_kernel
from .state import Part, widen
from .watch import Watch

# Epochs are short at first, for sensible answers from the first rows.
EARLY_EPOCH_ENDS = (1, 2, 4, 8, 16, 25, 50, 75)
PREDICT_BLOCK = 1024  # rows; their kernel columns stay in the processor's cache
MIN_ROWS_FOR_ANGLES = 50  # with fewer, φ would fit the noise
# A young concept is refreshed each time that its age has grown by this share.
REFRESH_GROWTH = 0.75
IMPORTANCE_ROWS = 1000
# A model that follows each reversal is a delay behind it. That is right more often than not only
# if a concept lasts this many delays.
MIN_CONCEPT_IN_DELAYS = 2
# A corrected label takes effect at the next refresh, which is brought forward to within this.
CORRECTION_ROWS = 500

NO_LABELS = np.zeros(0, np.int64)
NONE_SERVED = np.zeros((0, 0, 0))


class Answers(NamedTuple):
    """Probabilities (n, K), and the class chosen for each row: −1 before the first label."""

    p: np.ndarray
    choices: np.ndarray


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
        self.late_ = LateHeads()
        self.history_ = History()
        self.watch_ = Watch()
        self.pace_ = Pace()
        self.last_reversal_ = 0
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
        # Predicting a row and then learning it is the common case, so the work is done once.
        self._row = b""  # the row that `_row_forward` is of
        self._row_key = 0
        self._row_forward: Forward | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_row": b"", "_row_forward": None}

    def add_features(self, categorical: Sequence[bool]) -> None:
        """Append columns, which earlier rows are taken to have lacked."""
        self.categorical_ = np.concatenate([self.categorical_, np.array(categorical, bool)])
        self.X_ = widen(self.X_, len(self.categorical_), np.nan)
        self.new_X_ = widen(self.new_X_, len(self.categorical_), np.nan)
        self.history_.add_features(len(self.categorical_))
        self.watch_.add_features(self.categorical_)

    def add_class(self) -> None:
        self.classes_ += 1
        for part in (self.memory_, self.recent_, self.combiner_):
            part.add_classes(self.classes_)
        self._row = b""
        self._row_forward = None

    @property
    def is_late(self) -> bool:
        """Whether labels have lately come late."""
        return self.pace_.is_late

    def predict(self, X: np.ndarray, *, late: bool = False) -> Answers:
        """Answer rows that each might come next. With `late`, as if labels had come late."""
        self.watch_.see(X)
        self.pace_.note_answers(len(X))
        if not self.rows_:
            for key in row_keys(X).tolist():
                self.ledger_.note(Entry(key, 0))
            return Answers(np.zeros((len(X), self.classes_)), np.full(len(X), NO_CHOICE))
        late = late or self.is_late
        if len(X) == 1:
            return self._predict_row(X, late)
        with one_thread():
            starts = range(0, len(X), PREDICT_BLOCK)
            return self._joined(
                [self._predict_block(X[i : i + PREDICT_BLOCK], late) for i in starts]
            )

    def learn(self, X: np.ndarray, y: np.ndarray, *, first_sight: bool = False) -> Answers:
        """Learn from rows in order. Returns each one's answer from just before its label.

        With `first_sight`, those are the rows' only answers, and no earlier ones are looked for.
        """
        if len(y) == 1 and self.rows_ + 1 < self.epoch_end_:
            return self._learn_row(X, y, first_sight)
        parts = []
        with one_thread():
            while len(y):
                room = self.epoch_end_ - self.rows_
                parts.append(self._learn_block(X[:room], y[:room], first_sight))
                X, y = X[room:], y[room:]
                if self.rows_ == self.epoch_end_:
                    self._end_epoch()
        return self._joined(parts)

    def relabel(self, row: int, label: int) -> None:
        """Correct the label of the `row`-th row learned, from 0, if that row is still held."""
        if row >= self.epoch_start_:
            self.new_y_[row - self.epoch_start_] = label
        elif self.epoch_start_ - row <= len(self.y_):
            self.y_[row - self.epoch_start_] = label
        self.history_.relabel(row, label)
        self.refresh_at_ = min(self.refresh_at_, self.rows_ + CORRECTION_ROWS)

    def fit_late_heads(self) -> None:
        """Fit the late heads, unless they are fitted under the present encoding."""
        if self.late_.fitted or not len(self.y_):
            return
        X, y = self.history_.with_buffer(self.X_, self.y_, self.epoch_start_, self.concept_start_)
        self.late_.fit(self.encoding_(X), y, self.preset.buffer, self._generator())

    def importances(self) -> np.ndarray:
        """Each column's share (d,) of the kernel's distance."""
        values = self.encoding_(self.X_[-IMPORTANCE_ROWS:])
        share = self.angles_.phi_**2 * values.var(0) if len(values) else np.zeros(0)
        total = np.bincount(self.encoding_.source_, share, len(self.categorical_))
        return total / (total.sum() or 1)

    def _forward(self, X: np.ndarray, *, in_turn: bool) -> Forward:
        values = self.encoding_(X)
        qubits = states(values, self.angles_.phi_)
        columns = self.memory_.columns(qubits)
        cross, whitened = self.recent_.project(qubits, in_turn=in_turn)
        scores = stack_scores(columns @ self.memory_.weights_, self.recent_.predict(whitened))
        return Forward(values, qubits, columns, cross, whitened, scores)

    def _forward_row(self, X: np.ndarray) -> tuple[Forward, np.ndarray, int]:
        """One row's `Forward`, which the next row overwrites; its probabilities; its choice."""
        recent = self.recent_
        phi = self.angles_.phi_
        anchors = self.memory_.anchors_
        if self._row_forward is None:
            sizes = len(phi), anchors.shape[2], recent.capacity, self.classes_
            self._row_forward = empty_forward(*sizes)
        forward = self._row_forward
        heads = (
            *(self.encoding_.source_, self.encoding_.table_, phi),
            *(anchors, self.memory_.weights_),
            *(recent.states_, time_kernel(recent.capacity), recent.factor_, recent.solved_),
        )
        p = np.empty((1, self.classes_))
        choice, self._row_key = predict_one(
            X, p, tuple(forward), heads, recent.count_, self.balanced, self.combiner_.state
        )
        self._row = X.tobytes()
        return forward, p, choice

    def _predict_row(self, X: np.ndarray, late: bool) -> Answers:
        forward, p, choice = self._forward_row(X)
        return self._serve(forward, Answers(p, np.array([choice])), [self._row_key], late)

    def _predict_block(self, X: np.ndarray, late: bool) -> Answers:
        forward = self._forward(X, in_turn=False)
        state = self.combiner_.state
        prompt = combine(
            forward.scores, forward.values, NO_LABELS, NONE_SERVED, self.balanced, state
        )
        return self._serve(forward, Answers(*prompt), row_keys(X).tolist(), late)

    def _serve(self, forward: Forward, prompt: Answers, keys: list[int], late: bool) -> Answers:
        """Give the prompt heads' answers or the late heads', and note them in the ledger."""
        scores = forward.scores
        answers = prompt
        if late:
            self.fit_late_heads()
            scores, p = self.late_.predict(forward.values, scores, self.angles_.phi_)
            answers = Answers(p, decide(p, self.combiner_.prior_, self.balanced))
        for i, choice in enumerate(answers.choices.tolist()):
            self.ledger_.note(Entry(keys[i], self.rows_, choice, scores[i].astype(np.float32)))
        return answers

    def _learn_row(self, X: np.ndarray, y: np.ndarray, first_sight: bool) -> Answers:
        """Learn from a row that does not end the epoch."""
        if self._row != X.tobytes():
            self._forward_row(X)
        assert self._row_forward is not None
        self._row = b""
        served, errors = self._settle(X, y, None if first_sight else [self._row_key])
        p = np.empty((1, self.classes_))
        recent = self.recent_
        choice = learn_one(
            y,
            p,
            tuple(self._row_forward),
            recent.held,
            self.columns_,
            recent.count_,
            served,
            self.balanced,
            self.combiner_.state,
        )
        recent.count_ += 1
        place = self.rows_ - self.epoch_start_
        self.new_X_[place] = X[0]
        self.new_y_[place] = label = y[0]
        self.wrong_[place] = errors[0] if errors else choice != label
        self.rows_ += 1
        return Answers(p, np.array([choice]))

    def _learn_block(self, X: np.ndarray, y: np.ndarray, first_sight: bool) -> Answers:
        """Learn from rows that all lie in the current epoch."""
        self._row = b""
        values, qubits, columns, cross, whitened, scores = self._forward(X, in_turn=True)
        held = self.recent_.count_
        self.columns_[held : held + len(y)] = columns
        scores[:, RECENT] += self.recent_.extend(qubits, cross, whitened, innovations(scores, y))

        served, errors = self._settle(X, y, None if first_sight else row_keys(X).tolist())
        p, choices = combine(scores, values, y, served, self.balanced, self.combiner_.state)

        first = self.rows_ - self.epoch_start_
        rows = slice(first, first + len(y))
        self.new_X_[rows] = X
        self.new_y_[rows] = y
        self.wrong_[rows] = choices != y
        for i, error in errors.items():
            self.wrong_[first + i] = error
        self.rows_ += len(y)
        return Answers(p, choices)

    def _settle(
        self, X: np.ndarray, y: np.ndarray, keys: list[int] | None
    ) -> tuple[np.ndarray, dict[int, float]]:
        """Judge the answers that rows with these `keys` were given earlier.

        Returns the prompt heads' earlier scores, for `combine`; and by position whether an earlier
        answer was wrong, or NaN for a late label whose row was never answered.
        """
        served = NONE_SERVED
        errors: dict[int, float] = {}
        if keys is None or not (self.pace_.unmatched_ or len(self.ledger_)):
            self.watch_.see(X)
            self.pace_.note_prompt(len(y))
            return served, errors
        for i, label in enumerate(y.tolist()):
            entry = self.ledger_.settle(keys[i], self.rows_ + i)
            if entry is None:
                if self.pace_.note_unanswered():
                    errors[i] = np.nan
                else:
                    self.watch_.see(X[i : i + 1])
                continue
            delay = self.rows_ + i - entry.learned
            self.pace_.note_label(delay)
            errors[i] = np.nan if entry.choice == NO_CHOICE else entry.choice != label
            if len(entry.scores) == len(LATE_HEADS):
                self.late_.judge(entry.scores, label)
            elif len(entry.scores) and 0 < delay <= PROMPT_ROWS:
                if not len(served):
                    served = np.full((len(y), len(HEADS), self.classes_), np.nan)
                served[i] = widen(entry.scores, self.classes_)
        return served, errors

    def _joined(self, parts: list[Answers]) -> Answers:
        parts = [Answers(np.zeros((0, self.classes_)), NO_LABELS), *parts]
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def _generator(self) -> np.random.Generator:
        """Seeded by the epoch, so that a model that was saved and loaded draws the same."""
        return np.random.default_rng([self.seed_, self.epoch_start_])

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
        self.watch_.see_labels(self.X_[-size:], self.y_[-size:], self.classes_)
        if jump := self.monitor_.jump(self.wrong_[:size]):
            ago = jump[0]
            moved = moved_columns(self.encoding_, self.X_, ago)
            drift = Drift(self.rows_ - ago, self.rows_, *jump[1:], moved)
            self.drifts_ = [*self.drifts_, drift][-MAX_DRIFTS:]
        if self.drifts_:
            last = Drift(*self.drifts_[-1])
            self.drifts_[-1] = with_faults(last, self.rows_, self.watch_, self.pace_.delay_)
        if reversed_rows := self.monitor_.reversal(columns @ self.memory_.weights_[0], targets):
            self._follow_reversal(self.rows_ - reversed_rows)

        is_due = self.rows_ >= self.refresh_at_
        if is_due or self.encoding_.lacks(self.X_[-size:], self.categorical_):
            self._refresh()
        else:
            self.memory_.learn(columns, targets)
            kept = min(held, self.preset.recent)
            self.columns_[:kept] = self.columns_[held - kept : held]
            self.recent_.keep(self._residuals(kept))
            if self.late_.fitted:
                self.late_.extend(
                    self.encoding_(self.X_[-size:]), self.y_[-size:], self._generator()
                )

    def _follow_reversal(self, row: int) -> None:
        """Forget what came before `row`, unless concepts pass too quickly for the labels' delay."""
        lasted = row - self.last_reversal_
        self.last_reversal_ = row
        if lasted >= MIN_CONCEPT_IN_DELAYS * self.pace_.delay_:
            self.concept_start_ = row
            self.refresh_at_ = 0

    def _refresh(self) -> None:
        """Renew the encoding, φ and the anchors, and relearn the buffer under them."""
        preset = self.preset
        age = self.rows_ - self.concept_start_
        rng = self._generator()
        self.refresh_at_ = self.rows_ + min(preset.refresh, max(1, int(REFRESH_GROWTH * age)))

        self.history_.take(self.X_, self.y_, self.rows_, self.concept_start_)
        self.late_.discard()
        self._row_forward = None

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
