"""The one model behind all front ends. It serves rows, takes labels, and lets time pass.

A row is answered and kept in the store. When its label comes, by id, by its features, on a replay's
schedule or by silence, the row has arrived. Arrived rows are learned unless they are held as an
unfair sample. Each call that changes anything goes to the journal, if there is one.
"""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, pairwise, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from ._shared.errors import InputError, choose
from .alerts.faults import TESTED
from .alerts.monitor import CHECK_ROWS, Monitor
from .alerts.notices import PREDICTED, Alert, Drift
from .classes import Classes
from .core.compiled import no_collections
from .core.devices import choose_backend
from .core.engine import Answers, Engine
from .core.hashing import row_key
from .core.heads import FRESH_ROWS, HEADS, NO_CHOICE, SHARES
from .core.presets import PRESETS
from .core.replay import WITHDRAWN
from .core.state import widen
from .decision import Threshold
from .features.columns import Features, stacked
from .journal import Journal, journaled
from .served.rows import NEVER, NO_LABEL, Row, hashable, id_key
from .served.snapshots import Snapshots
from .served.store import Store
from .served.tally import Tally
from .served.times import Clock, Reveal, Span

_PARTS = ("engine", "store", "clock", "monitor", "snapshots", "features")


class Silence(NamedTuple):
    """The label that a row with an id gets if none has come `after` a while."""

    label: Hashable
    after: Span


class Stream:
    """Rows are arrays (n, d) from `features`, which the stream may keep. Labels are by name.

    Attributes:
        job: Plain data of the command's, which is saved and journalled with the stream.
        tally: Scores the answers and counts the labels, while a command runs.
        due_is_time: Whether a replay's labels fall due by the clock, or by the rows served.
        fresh_until: The last serial whose row would be fresh.
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        balanced: bool = False,
        device: str = "cpu",
        seed: int | None = 0,
    ) -> None:
        self.settings: dict[str, Any] = {"preset": preset, "balanced": balanced, "seed": seed}
        self.engine = Engine(
            choose(PRESETS, preset, "preset"),
            choose_backend(device),
            balanced=bool(balanced),
            seed=int(np.random.default_rng().integers(2**32)) if seed is None else seed,
        )
        self.features = Features()
        self.classes = Classes()
        self.store = Store()
        self.clock = Clock()
        self.monitor = Monitor()
        self.snapshots = Snapshots()
        self.threshold: Threshold | None = None
        self.silence: Silence | None = None
        self.job: dict[str, Any] | None = None
        self.tally: Tally | None = None
        self.journal: Journal | None = None
        self.fresh_until = NEVER
        self.due_is_time = False
        self._alerts_taken = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "journal": None}  # a copy must not write to the original's

    def __setstate__(self, state: dict[str, Any]) -> None:
        warm_up()
        vars(self).update(state)

    @journaled
    def serve(
        self,
        X: np.ndarray,
        ids: Sequence[Hashable] | None = None,
        times: Sequence[float] | None = None,
        labels: Sequence[Hashable] | None = None,
        reveal: Reveal | None = None,
    ) -> list[Row]:
        """Answer rows in order, and keep them. Labels that fall due between them are learned.

        Args:
            X: The rows.
            ids: What their labels will name. A row replaces an earlier one with its id.
            times: When each came, in seconds, or NaN.
            labels: Those that come with the rows, or None. Each is learned after its row's answer.
            reveal: In a replay, when the model may see those labels.
        """
        store = self.store
        X = self.fitted(X)
        self._settle()
        rows: list[Row] = []
        if ids is labels is None and not (store.scheduled or self.silence):
            for i in range(len(X)):
                rows.append(row := Row(None, store.served, row_key(X, i)))
                store.add(row)
            self._answer(X, rows)
            return rows
        reveal = reveal and Reveal(*reveal)
        numbers = [self._number(label) for label in labels or [None] * len(X)]
        start = 0  # the rows from `start` on are a run that is yet to be answered
        for i, label in enumerate(numbers):
            row_id = ids[i] if ids else None
            if store.early and label == NO_LABEL:
                label = numbers[i] = store.early.pop(id_key(row_id), NO_LABEL)
            time = self._tick(times[i], reveal) if times else self.clock.now_
            is_prompt = label != NO_LABEL and not reveal and not store.follows_gap
            if self._has_due() or (i > start and is_prompt != (rows[-1].label != NO_LABEL)):
                self._answer(X[start:i], rows[start:])
                self._take_due()
                start = i
            rows.append(row := Row(row_id, store.served, row_key(X, i), time, x=X[i]))
            row.label = label if is_prompt else NO_LABEL
            store.add(row)
            if label != NO_LABEL and reveal:
                self.due_is_time = reveal.is_time
                store.schedule(row, label, reveal.due(i, row.serial, time))
            elif label != NO_LABEL and not is_prompt:  # it may overtake rows that wait
                self._answer(X[start : i + 1], rows[start:])
                self._set_label(row, label)
                self._settle()
                start = i + 1
        self._answer(X[start:], rows[start:])
        if self.tally:
            self.tally.count_served(rows, numbers)
        self._take_due()
        return rows

    @journaled
    def label(
        self,
        labels: Sequence[Hashable],
        ids: Sequence[Hashable] | None = None,
        X: np.ndarray | None = None,
        waits: bool = False,
    ) -> list[str]:
        """Give, correct or withdraw labels. Returns what each did, as one of the tally's counts.

        Args:
            labels: The classes. None withdraws a label, so that its row waits again.
            ids: Those of their rows. A label for an unknown id is kept until its row comes.
            X: Or else the rows themselves. Those that wait are known by their features.
            waits: Leave the learning to the next call, so that more labels can fall into order.
        """
        numbers = list(map(self._number, labels))
        if X is None:
            outcomes = list(map(self._label_id, ids or (), numbers))
        else:
            outcomes = list(map(self._label_row, repeat(self.fitted(X)), count(), numbers))
        if not waits:
            self._settle()
        return outcomes

    @journaled
    def advance(self, time: float = np.nan, finishes: bool = False) -> None:
        """Learn what is due by `time`. If it `finishes`, also apply all corrections that wait."""
        if time > self.clock.now_:
            self._tick(time, is_sure=True)
        self._take_due()
        self._settle()
        self.engine.replay_if_due(0)
        if finishes:
            self.engine.replay()

    @journaled
    def configure(self, threshold: Any, limit: int, silence: Any) -> None:
        """Set the `Threshold` or None, how many rows may wait, and the `Silence` or None."""
        if threshold and self.settings["balanced"]:
            raise InputError("A threshold and balanced both set the decision. Use one of them.")
        chosen = Threshold(*threshold) if threshold else None
        if chosen != self.threshold:
            if chosen:
                chosen.find(self.classes)  # refuses a threshold that names no class
            self.threshold = chosen
            self.monitor.forget()
        self.silence = Silence(silence[0], Span(*silence[1])) if silence else None
        self._resize(limit)

    @journaled
    def snapshot(self, name: str, replaces_idle: str | None = None) -> None:
        """Mark the present. The last snapshot goes if it is idle and its name starts as given."""
        self.snapshots.add(name, replaces_idle)

    @journaled
    def roll_back(self, index: int) -> None:
        """Give each label the value that it had at the snapshot with this index."""
        store, engine = self.store, self.engine
        labels = self.snapshots.labels_at(index)
        arrived = {row.serial: row for row in store.arrived}
        rows = {serial: store.at(serial) or arrived.get(serial) for serial in labels}
        learned = [serial for serial, row in rows.items() if row is None or row.is_learned]
        positions = {serial: engine.position(serial) for serial in learned}
        if None in positions.values():
            raise InputError(
                f"That snapshot is older than the last {engine.reach:,} labels that were "
                "learned, which is as far as the model can go back. Choose a later one."
            )
        for serial, label in sorted(labels.items()):
            if row := rows[serial]:
                self._set_label(row, label)
            elif (position := positions[serial]) is not None:
                engine.revisions_.relabel(position, WITHDRAWN if label == NO_LABEL else label)
                store.order[serial] = label
        self.snapshots.return_to(index)
        self._settle()
        engine.replay()

    @journaled
    def take_features(self, state: dict[str, Any]) -> None:
        """Widen the model to these `features`, which the journal thereby holds too."""
        warm_up()
        self.features.load_state_dict(state)
        self._widen()

    def _widen(self) -> None:
        listed = self.features.listed
        self.engine.add_features([feature.role for feature in listed[len(self.engine.kinds_) :]])
        self.monitor.add_features(self.engine.kinds_, [feature.is_watched for feature in listed])
        self._resize(self.store.limit)

    @journaled
    def start_job(self, job: dict[str, Any], is_fresh: bool = False) -> None:
        """Keep the command's data, and go on with its last file, whose next row may be fresh."""
        if is_fresh:
            self.fresh_until = self.store.served + FRESH_ROWS
        self.job = job
        self.tally = Tally.from_plain(job["files"][-1]["tally"])

    @journaled
    def note_job(self, changes: dict[str, Any], last_file: dict[str, Any]) -> None:
        """Change some of the command's data, and some of that on its last file."""
        assert self.job is not None
        *earlier, last = self.job["files"]
        self.job = self.job | changes | {"files": [*earlier, last | last_file]}

    def end_job(self) -> None:
        """Stop the tally, and keep it with the command's data."""
        self.job, self.tally = self._job_with_tally(), None

    @property
    def alerts(self) -> list[Alert]:
        listed, classes = self.features.listed, self.classes.names
        return [
            Alert(noticed, kind, classes[j] if kind == PREDICTED else listed[j].column)
            for noticed, kind, j in self.monitor.watch_.alerts_
        ]

    def take_alerts(self) -> list[Alert]:
        """Return those raised since the last call."""
        new = self.monitor.watch_.raised_ - self._alerts_taken
        self._alerts_taken += new
        return self.alerts[-new:] if new else []

    @property
    def drifts(self) -> list[Drift]:
        columns = [feature.column for feature in self.features.listed]
        found = map(Drift._make, self.monitor.drifts_)
        return [
            drift._replace(moved=[columns[j] for j in cast(list[int], drift.moved)])
            for drift in found
        ]

    def decided(self, answers: Answers) -> list[int]:
        """Return the class that is chosen for each row, by the threshold if there is one."""
        if self.threshold:
            return self.threshold.apply(answers.p, answers.choices, self.classes).tolist()
        return answers.choices.tolist()

    def state_dict(self) -> dict[str, Any]:
        """The stream as plain data and arrays, none of which changes later."""
        return {
            **{name: getattr(self, name).state_dict() for name in _PARTS},
            "settings": self.settings,
            "classes": list(self.classes.names),
            "rules": (self.threshold, self.store.limit, self.silence),
            "counts": (self.fresh_until, self.due_is_time),
            "job": self._job_with_tally(),
            "is_tallying": self.tally is not None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        warm_up()
        for name in _PARTS:
            getattr(self, name).load_state_dict(state[name])
        self.classes = Classes(map(hashable, state["classes"]))
        self.threshold = state["rules"][0] and Threshold(*hashable(state["rules"][0]))
        self.configure(*hashable(list(state["rules"])))
        self.fresh_until, self.due_is_time = state["counts"]
        self.job = state["job"]
        if state["is_tallying"]:
            self.start_job(state["job"])

    def fitted(self, X: np.ndarray) -> np.ndarray:
        """Return rows that are as wide as the model, which takes any new features first."""
        width = len(self.features.listed)
        if width > len(self.engine.kinds_) or not width:
            self.take_features(self.features.state_dict())
        return X if X.shape[1] == width else widen(X, width, np.nan)

    def _job_with_tally(self) -> dict[str, Any] | None:
        if not (self.job and self.tally):
            return self.job
        *earlier, last = self.job["files"]
        return self.job | {"files": [*earlier, last | {"tally": self.tally.plain()}]}

    def _resize(self, limit: int) -> None:
        self.store.set_limit(limit, len(self.engine.kinds_) + len(HEADS) * len(self.classes))

    def _number(self, label: Hashable) -> int:
        """Return a class's number. One that is new gets the next."""
        if label is None:
            return NO_LABEL
        if (number := self.classes.find(label)) is None:
            self.classes.warn_of_new(label, self.store.learned)
            number = self.classes.add(label)
            self.engine.add_classes(number + 1)
            self._resize(self.store.limit)
        return number

    def _tick(self, time: float, reveal: Reveal | None = None, *, is_sure: bool = False) -> float:
        wait = self.silence.after.amount if self.silence and self.silence.after.is_time else np.inf
        wait = min(wait, reveal.wait) if reveal else wait
        return self.clock.tick(time, wait, self.store.waiting.values(), is_sure=is_sure)

    def _answer(self, X: np.ndarray, rows: list[Row]) -> None:
        """Answer a run of rows. Either none has a label, or each is learned in its turn."""
        if not rows:
            return
        self.engine.replay_if_due(len(rows))
        store, is_prompt = self.store, rows[0].label != NO_LABEL
        learned, last_label = store.learned, store.last_label
        if is_prompt:
            self.snapshots.note([row.serial for row in rows], [NO_LABEL] * len(rows))
            answers = self._learn(X, rows)
            self.fresh_until = rows[-1].serial + 1 + FRESH_ROWS
        else:
            # The labels of a large batch cannot come until all of it has been answered.
            is_batch = len(rows) > FRESH_ROWS and rows[0].id is None
            fresh = 0 if is_batch else self.fresh_until + 1 - rows[0].serial
            answers = self.engine.answer(X, fresh)
            self.monitor.watch_.see(X)
        choices = self.decided(answers)
        for i, row in enumerate(rows):
            row.answered_at, row.last_label, row.choice = learned, last_label, choices[i]
            row.p = answers.p[i]
            if self.tally and row.choice != NO_CHOICE:
                row.commonest = int(answers.scores[i, SHARES].argmax())
            if is_prompt:
                learned, last_label = learned + 1, row.label
            else:
                row.scores, row.is_fresh = answers.scores[i], i < fresh
        self.monitor.see_answers(choices, are_fresh=rows[-1].is_fresh)

    def _label_id(self, row_id: Hashable, label: int) -> str:
        row = self.store.find(row_id)
        if row is None:
            outcome = "unknown_ids"
            if label != NO_LABEL:
                self.store.keep_early(row_id, label)
        elif label == row.known_label:
            outcome = "repeated"
        elif label == NO_LABEL:
            outcome = "withdrawn"
        else:
            outcome = "late" if row.known_label == NO_LABEL else "corrected"
        if row and row.coming != NO_LABEL:
            self.store.packer.keep(row)
            row.coming = label
        elif row:
            self._set_label(row, label)
        if self.tally:
            self.tally.count_label(outcome, row, label)
        return outcome

    def _label_row(self, X: np.ndarray, i: int, label: int) -> str:
        store, key = self.store, row_key(X, i)
        row = store.match(key)
        if row is None:
            store.add(row := Row(None, store.served, key))
        elif row.id is not None:  # it may only look the same, so it goes on waiting
            store.add(row := replace(row, id=None, serial=store.served, turn=NEVER))
        self._set_label(row, label)
        row.x = X[i]
        return "late"

    def _set_label(self, row: Row, label: int) -> None:
        """Give, correct or withdraw one label. It is learned when the stream next settles."""
        self.store.packer.keep(row)
        row.is_assumed = False
        if label == row.label:
            return
        position = self.engine.position(row.serial) if row.is_learned else None
        if row.is_learned and position is None:
            warnings.warn(
                f"Only the last {self.engine.reach:,} labels that were learned can be corrected or "
                "withdrawn. The model keeps what it learned from older ones.",
                stacklevel=2,
            )
            if label == NO_LABEL:
                return
        if self.snapshots.marks_:
            self.snapshots.note([row.serial], [row.label])
        self.store.set_label(row, label)
        if position is not None:
            self.engine.revisions_.relabel(position, WITHDRAWN if label == NO_LABEL else label)
            if label == NO_LABEL:
                row.x, row.scores = self.engine.history_.as_served(position)
                row.is_learned = False

    def _silent_row(self) -> Row | None:
        """Return the oldest waiting row, if it has waited long enough for the label of silence."""
        if not (self.silence and self.store.waiting):
            return None
        row = next(iter(self.store.waiting.values()))
        amount, is_time = self.silence.after
        waited = self.clock.now_ - row.time if is_time else self.store.served - 1 - row.serial
        return row if waited >= amount else None

    def _now(self) -> float:
        return self.clock.now_ if self.due_is_time else self.store.served

    def _has_due(self) -> bool:
        scheduled = self.store.scheduled
        if scheduled and scheduled[0][0] <= self._now():
            return True
        return self.silence is not None and self._silent_row() is not None

    def _take_due(self) -> None:
        """Learn the scheduled labels whose turn has come, and those that silence gives."""
        if not self._has_due():
            return
        for row, label in self.store.take_due(self._now()):
            self._set_label(row, label)
        while self.silence and (silent := self._silent_row()):
            self._set_label(silent, self._number(self.silence.label))
            silent.is_assumed = True
            if self.tally:
                self.tally.count_label("assumed", silent, silent.label)
        self._settle()

    def _settle(self) -> None:
        """Learn the labels that have arrived, unless they are held as an unfair sample."""
        store = self.store
        if self.tally:
            self.tally.settle()
        if store.arrived and (rows := store.take_learnable(self._shares, bool(self.silence))):
            last, is_newest = rows[-1], rows[-1].serial > store.order.newest_
            self._learn(stacked([row.x for row in rows], len(self.engine.kinds_)), rows)
            if is_newest:  # if it was never answered, nothing says that the next row is close to it
                was_answered = last.answered_at != NEVER
                self.fresh_until = last.serial + 1 + FRESH_ROWS if was_answered else NEVER

    def _learn(self, X: np.ndarray, rows: list[Row]) -> Answers:
        """Teach the engine these rows, with the scores that they were served with."""
        store, engine, monitor = self.store, self.engine, self.monitor
        if len(rows) > (room := CHECK_ROWS - len(monitor.wrong_)):  # the monitor checks in between
            ends = [0, *range(room, len(rows), CHECK_ROWS), len(rows)]
            return Answers.joined([self._learn(X[a:b], rows[a:b]) for a, b in pairwise(ends)])
        scores = np.zeros((len(rows), len(HEADS), engine.classes_), np.float32)
        notes, wrong, unanswered, given_back = [], [], [], []
        for i, row in enumerate(rows):
            if row.turn == NEVER:
                row.turn, row.first_label = store.learned + i, row.label
            else:
                given_back.append(row.turn)
            if row.scores is not None:
                scores[i, :, : row.scores.shape[1]] = row.scores
            if row.answered_at == NEVER:
                unanswered.append(i)
            lag = 0 if row.answered_at == NEVER else row.turn - row.answered_at
            notes.append((row.serial, row.turn, lag, row.is_fresh, row.first_label, row.label))
            wrong.append(np.nan if row.choice == NO_CHOICE else row.choice != row.label)
            row.is_learned, row.x, row.scores = True, None, None
        skewed = store.order.note_learned(rows, self._shares)
        answers = engine.learn(X, np.array(notes, np.int64), scores)
        store.learned += len(rows)
        store.last_label = rows[-1].label
        if unanswered:
            monitor.watch_.see(X[unanswered])
            choices = self.decided(answers)
            for i in unanswered:
                wrong[i] = choices[i] != rows[i].label
        if given_back or skewed is not None:  # their errors are not the present error rate
            wrong = [np.nan] * len(rows)
            monitor.errors_.forget()
            if given_back:
                engine.revisions_.restore(given_back)
            elif skewed is not None:
                engine.revisions_.sort_from(skewed, len(rows))
        monitor.see_labels(wrong, engine.history_)
        return answers

    def _shares(self) -> np.ndarray:
        """Return each class's usual share, by Laplace's rule."""
        counts = widen(self.engine.counts, 2) + 1
        return counts / counts.sum()


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that no later row waits for that."""
    X = np.random.default_rng(0).integers(4, size=(TESTED + 100, 1)).astype(float)
    stream = Stream()
    stream.features.declare({"x": "numeric"})
    stream._widen()
    with no_collections():
        stream.label((X[:, 0] > 1).tolist(), X=X)
