"""The streaming classifier: several predictors, called heads, whose scores are combined online.

The product-state kernel is from the QISK paper, and the rest is ours. The stream is divided into
epochs of 100 rows. At the end of each, the long memory is solved and the trees are brought up to
date. Every few thousand rows, a refresh also refits the encoding, the angles and the anchors.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import replay
from .angles import Angles
from .backend import Backend, one_thread, states
from .boosting import Booster
from .category_weights import CategoryWeights
from .combiner import Combiner
from .encoding import Encoding
from .forest import Forest
from .heads import HEADS, NO_CHOICE, WORD
from .history import LAG, NOTE, SERIAL, History
from .memory import LongMemory, choose_anchors
from .one_row import run_rows
from .presets import Preset
from .recent import Recent, time_kernel
from .reversal import Reversals
from .state import Stateful, widen

EPOCH = 100  # rows. The recent head starts each epoch with as many.
# Epochs are short at first, for sensible answers from the first rows.
EARLY_EPOCH_ENDS = (1, 2, 4, 8, 16, 25, 50, 75)
MIN_ROWS_FOR_ANGLES = 50  # with fewer, φ would fit the noise
# After the start or a reversal, a refresh comes each time that the rows since grow by this share.
REFRESH_GROWTH = 0.75
MAX_REFRESH_ROWS = 4000
# The trees see up to this many rows, and fewer of a wide stream.
TREE_ROWS = 20_000
TREE_NUMBERS = 1_200_000
UNSEEN = np.iinfo(np.int64).max
# A checkpoint holds only these attributes, because a refresh rebuilds the rest from the history.
CHECKPOINTED = (
    *("epoch_start_", "epoch_end_", "concept_start_", "since_"),
    *("encoding_", "angles_", "categories_", "booster_", "combiner_", "reversals_"),
)
NO_NOTES = np.zeros((0, len(NOTE)), np.int64)


class Answers(NamedTuple):
    """Probabilities (n, K), the chosen classes (−1 before any label), and scores (n, H, K)."""

    p: np.ndarray
    choices: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Engine(Stateful):
    """Rows are (n, d) floats with NaN for missing; classes are numbered in order of appearance.

    Attributes:
        classes_: How many classes have been named, whether or not a row has had them.
        since_: For each feature, the position of the first row with a value.
    """

    def __init__(self, preset: Preset, backend: Backend, *, balanced: bool, seed: int) -> None:
        self.preset = preset
        self.backend = backend
        self.balanced = balanced
        self.seed_ = seed
        self.kinds_ = np.zeros(0, np.int64)
        self.since_ = np.zeros(0, np.int64)
        self.classes_ = 0
        self.encoding_ = Encoding()
        self.angles_ = Angles()
        self.memory_ = LongMemory(backend)
        self.recent_ = Recent(backend, 2 * EPOCH)
        self.columns_ = np.zeros((2 * EPOCH, 0))  # the recent rows' kernel against the anchors
        self.categories_ = CategoryWeights()
        self.booster_ = Booster(preset.sample)
        self.combiner_ = Combiner()
        self.reversals_ = Reversals()
        self.history_ = History()
        self.revisions_ = replay.Revisions(self.history_)
        self.epoch_start_ = 0
        self.epoch_end_ = 1
        self.concept_start_ = 0  # the row of the last reversal; older rows are not relearned
        self.refresh_at_ = 0
        # These are made when they are needed, and never saved.
        self._forest: Forest | None = None
        self._heads: tuple[Any, ...] | None = None
        self._scored = b""  # the row that was just answered, which need not be scored again
        self.revisions_.checkpoints_.append(self.checkpoint())

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_heads": None, "_forest": None, "_scored": b""}

    @property
    def rows(self) -> int:
        """How many rows the engine has learned."""
        return self.history_.end

    @property
    def counts(self) -> np.ndarray:
        """How often each class (K,) was among the latest labels."""
        return self.combiner_.counts_

    @property
    def reach(self) -> int:
        """How many of the latest learned labels can be changed."""
        return replay.reach(len(self.kinds_) + len(HEADS) * self.classes_ // 2)

    def add_features(self, kinds: Sequence[int]) -> None:
        """Append columns of these kinds. They count as missing in the earlier rows."""
        self.kinds_ = np.concatenate([self.kinds_, np.array(kinds, np.int64)])
        self.since_ = widen(self.since_, len(self.kinds_), UNSEEN)
        self._heads = None

    def add_classes(self, classes: int) -> None:
        """Make room for this many classes in all."""
        self.classes_ = classes
        for part in (self.memory_, self.recent_, self.combiner_):
            part.add_classes(classes)
        self._heads = None

    def answer(self, X: np.ndarray, fresh: int) -> Answers:
        """Answer each row as if it came next, and learn nothing. The first `fresh` are fresh."""
        scores = np.zeros((len(X), len(HEADS), self.classes_), np.float32)
        if not self.history_.end:
            return Answers(np.zeros((len(X), self.classes_)), np.full(len(X), NO_CHOICE), scores)
        answers = self._run(X, NO_NOTES, scores, fresh)
        self._scored = X.tobytes() if len(X) == 1 else b""
        return answers

    def learn(self, X: np.ndarray, notes: np.ndarray, scores: np.ndarray) -> Answers:
        """Learn from rows in order. Returns each one's answer from just before its label.

        The combiner learns from the `scores` that a row was served with, unless they are zeros.
        """
        history = self.history_
        if len(X) > self.epoch_end_ - history.end:  # it is cut at the ends of epochs
            parts, first = [], history.end
            while history.end < first + len(X):
                rows = slice(history.end - first, self.epoch_end_ - first)
                parts.append(self.learn(X[rows], notes[rows], scores[rows]))
            return Answers.joined(parts)
        answers = self._run(X, notes, scores)
        self._scored = b""
        self.recent_.count_ += len(X)
        history.end += len(X)
        if history.end == self.epoch_end_:
            with one_thread():
                self._end_epoch()
        return answers

    def position(self, serial: int) -> int | None:
        """Return a learned row's position in the history; None if it is too old to change."""
        history, checkpoint = self.history_, self.revisions_.checkpoints_[0]
        oldest = max(history.end - self.reach, checkpoint["epoch_start_"], history.start)
        found = np.flatnonzero(history.held_notes[oldest - history.start :, SERIAL] == serial)
        return oldest + int(found[-1]) if len(found) else None

    def replay_if_due(self, rows: int) -> None:
        """Replay before so many more rows are answered, unless the last replay was too recent."""
        revisions = self.revisions_
        revisions.cooldown_ -= replay.COOLING_PER_ROW * rows
        if revisions.changed_ is not None and revisions.cooldown_ <= 0:
            self.replay()

    def replay(self) -> None:
        """Apply the revisions that wait, by learning again from a checkpoint before them."""
        revisions = self.revisions_
        if revisions.changed_ is not None:
            changed, revisions.changed_ = revisions.changed_, None
            revisions.cooldown_ = self._relearn(changed, self.rows) + replay.MIN_COOLDOWN

    def as_it_was(self, position: int) -> "Engine":
        """Return a copy that has learned only the rows before `position`."""
        earlier = copy.copy(self)
        earlier.history_ = copy.deepcopy(self.history_)
        earlier.revisions_ = replay.Revisions(earlier.history_)
        earlier.revisions_.checkpoints_ = list(self.revisions_.checkpoints_)
        earlier._relearn(position, position)
        return earlier

    def checkpoint(self) -> dict[str, Any]:
        """Return a copy of the state from which a refresh can go on."""
        parts = {name: getattr(self, name) for name in CHECKPOINTED}
        plain = {k: v.state_dict() if isinstance(v, Stateful) else v for k, v in parts.items()}
        plain["booster_"]["sums_"] = np.zeros((0, 0), np.float32)
        return plain | {"since_": self.since_.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._heads = self._forest = None

    def prepare(self) -> tuple[Any, ...]:
        """Do now what the next row would wait for. Returns the heads' arrays for `run_rows`."""
        history, encoding, recent = self.history_, self.encoding_, self.recent_
        history.make_room(EPOCH, len(self.kinds_), self.classes_, len(self.categories_.inputs_))
        trees, window = self.preset.forest if self.epoch_start_ else 0, self._tree_rows
        if not (self._forest and self._forest.covers(trees, window, self.concept_start_)):
            self._forest = Forest(trees, window, self.concept_start_, self.seed_)
        since = np.where(self.kinds_ == WORD, UNSEEN, self.since_)
        self._forest.catch_up(history, self.epoch_start_, since)
        phi = self.angles_.phi_
        room = np.ones(len(phi) + 1), np.zeros((2, len(phi), 1))  # the last 1 is the intercept's
        long = encoding.source_, encoding.table_, phi, self.memory_.anchors_, self.memory_.weights_
        self._scored = b""
        self._heads = (
            (*room, *long, self.columns_),
            (
                time_kernel(2 * EPOCH),
                recent.states_,
                recent.kernel_,
                recent.factor_,
                recent.solved_,
                recent.count_ - (self.rows - self.epoch_start_),
            ),
            self.categories_.arrays(self.classes_),
            self.booster_.arrays(),
            self._forest.arrays(history),
            self.combiner_.arrays(),
            (history.X, history.y, history.notes, history.scores, history.inputs),
            (widen(encoding.stand_ins_, len(self.kinds_), np.nan), np.zeros(len(self.kinds_))),
            np.zeros((len(HEADS), self.classes_), np.float32),
        )
        return self._heads

    def _run(self, X: np.ndarray, notes: np.ndarray, scores: np.ndarray, fresh: int = 0) -> Answers:
        heads = self._heads or self.prepare()
        p, choices = np.zeros((len(X), self.classes_)), np.empty(len(X), np.int64)
        places = self.recent_.count_, self.history_.end - self.history_.start
        is_scored = len(X) == 1 and X.tobytes() == self._scored != b""
        run_rows(X, notes, scores, p, choices, fresh, *places, is_scored, self.balanced, heads)
        return Answers(p, choices, scores)

    @property
    def _tree_rows(self) -> int:
        fitting = TREE_NUMBERS // max(int((self.since_ != UNSEEN).sum()), 1)
        return min(max(fitting, self.preset.buffer), TREE_ROWS)

    def _relearn(self, position: int, end: int) -> int:
        """Go back to a checkpoint up to `position`, and learn on to `end`. Returns the rows."""
        checkpoints = self.revisions_.checkpoints_
        del checkpoints[self.revisions_.last_before(position) + 1 :]
        start = checkpoints[-1]["epoch_start_"]
        X, notes, scores = self.revisions_.revised(start, end)
        blank = Engine(self.preset, self.backend, balanced=self.balanced, seed=self.seed_)
        blank.load_state_dict(checkpoints[-1])
        kept = {
            name: getattr(self, name) for name in ("history_", "revisions_", "kinds_", "classes_")
        }
        vars(self).update(vars(blank) | kept)
        self.history_.end = start
        self.add_features([])
        self.add_classes(self.classes_)
        if start:
            with one_thread():
                self._refresh()
        if len(X):
            self.learn(widen(X, len(self.kinds_), np.nan), notes, widen(scores, self.classes_))
        return len(X)

    def _end_epoch(self) -> None:
        """Look for a reversal, solve the memory again, and update the trees."""
        start, self.epoch_start_ = self.epoch_start_, self.rows
        size = self.rows - start
        later = (end for end in EARLY_EPOCH_ENDS if end > self.rows)
        self.epoch_end_ = next(later, (self.rows // EPOCH + 1) * EPOCH)
        X, _ = self.history_.rows(start, self.rows)
        is_there = np.isfinite(X)
        is_new = is_there.any(0) & (self.since_ == UNSEEN)
        self.since_[is_new] = start + is_there.argmax(0)[is_new]
        self.categories_.end_epoch(self.rows)
        held = self.recent_.count_
        columns, targets = self.columns_[held - size : held], self._targets(size)
        delay = self.history_.held_notes[-size:, LAG].mean()
        scores = columns @ self.memory_.weights_
        if (reversal := self.reversals_.find(scores, targets, self.rows, delay)) is not None:
            self.concept_start_, self.refresh_at_ = reversal, 0
            self.booster_ = Booster(self.preset.sample)
        is_due = self.rows >= self.refresh_at_ or is_new.any()
        if is_due or self.encoding_.lacks_level(X, self.kinds_):
            self._keep_checkpoint()
            self._refresh()
            return
        self.memory_.add(columns, targets)
        self.memory_.solve()
        kept = min(held, EPOCH)
        self.columns_[:kept] = self.columns_[held - kept : held]
        self.recent_.keep(self._residuals(kept))
        self._begin_epoch(size)

    def _keep_checkpoint(self) -> None:
        """Add a checkpoint if one is due, and drop the rows that no replay can need."""
        checkpoints = self.revisions_.checkpoints_
        if self.rows >= checkpoints[-1]["epoch_start_"] + replay.CHECKPOINT_ROWS:
            checkpoints.append(self.checkpoint())
            oldest = self.revisions_.forget_before(self.rows - self.reach)
            self.history_.drop_before(oldest - max(self._tree_rows, self.preset.buffer) - EPOCH)

    def _refresh(self) -> None:
        """Renew the encoding, φ and the anchors, and relearn the buffer under them."""
        age = self.rows - self.concept_start_
        rng = np.random.default_rng([self.seed_, self.rows, 0])
        self.refresh_at_ = self.rows + min(MAX_REFRESH_ROWS, max(1, int(REFRESH_GROWTH * age)))
        X, y = self.history_.rows(self.rows - self.preset.buffer, self.rows)
        X = widen(X, len(self.kinds_), np.nan)
        self.categories_.choose_terms(X, y, self.kinds_)
        earlier = self.encoding_.fit(X, y, self.kinds_)
        self.combiner_.follow(earlier)
        self.angles_.follow(earlier, self.encoding_.varies_)
        values, y = self.encoding_(X[-age:]), y[-age:]
        if len(y) >= MIN_ROWS_FOR_ANGLES:
            self.angles_.train(values, y, self.encoding_.varies_, self.preset.steps, rng)
        qubits = states(values, self.angles_.phi_)
        anchors = choose_anchors(values, self.preset.anchors, rng)
        self.memory_.reset(states(anchors, self.angles_.phi_), self.classes_)
        self.memory_.add_states(qubits, self._targets(len(y)))
        self.memory_.solve()
        kept = min(len(y), EPOCH)
        self.columns_ = np.zeros((2 * EPOCH, len(anchors)))
        latest = qubits[:, :, -kept:].copy()
        self.columns_[:kept] = self.memory_.columns(latest)
        self.recent_.reset(latest, self._residuals(kept))
        self._begin_epoch(self.rows)  # all count as new, so that a replay need not know their sums

    def _begin_epoch(self, new: int) -> None:
        """Bring the trees up to date with the last `new` rows."""
        self.combiner_.earlier_linear_ = self.combiner_.linear_.copy()
        history = self.history_
        span = history.span(max(self.rows - self._tree_rows, self.concept_start_), self.rows)
        rng = np.random.default_rng([self.seed_, self.rows, 1])
        history.make_room(EPOCH, len(self.kinds_), self.classes_, len(self.categories_.inputs_))
        self.booster_.update(
            history.inputs[span], history.y[span], len(self.categories_.inputs_), new, rng
        )
        self.prepare()

    def _targets(self, rows: int) -> np.ndarray:
        """Return the last labels, one-hot (rows, K)."""
        y = self.history_.rows(self.rows - rows, self.rows)[1]
        return (y[:, None] == np.arange(self.classes_)).astype(float)

    def _residuals(self, rows: int) -> np.ndarray:
        """Return the long memory's errors (rows, K) on the recent head's rows."""
        return self._targets(rows) - self.columns_[:rows] @ self.memory_.weights_
