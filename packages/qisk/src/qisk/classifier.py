"""The streaming classifier with river's verbs."""

import os
from collections.abc import Hashable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river import base

from ._shared.errors import InputError, choose
from .alerts.notices import Alert, Drift
from .categories import is_missing_label
from .decision import Threshold
from .explanation import Explanation, explain, importances
from .frames import as_list, as_pandas, frame_like, series_like
from .notifier import Notifier
from .served.rows import NO_LABEL, Row, id_key, probabilities
from .served.snapshots import Snapshot
from .served.store import MAX_WAITING
from .served.times import Span, seconds
from .storage.file import StateFile, load, signature
from .stream import Stream

if TYPE_CHECKING:
    import pandas as pd


class QISKClassifier(base.MiniBatchClassifier):
    """A classifier for drifting streams, on quantum-inspired kernels.

    Features may be numbers, text, dates or durations, may be missing, and may come and go, as may
    classes. None, NaN and infinity count as missing, and a row with no label is not learned from.
    Frames may be of pandas or polars, and results are of the same library.

    Each part of the model is judged on what it said when a row was predicted, so labels may come
    at once or late.

    Args:
        preset: ``default``, or ``fast`` for more speed and less accuracy.
        balanced: Decide as if all classes were equally common, for balanced accuracy. The
            probabilities stay true.
        threshold: A class and a probability, as in ``("fraud", 0.2)``. That class is predicted
            whenever its probability reaches the level.
        assume: The label of a row with an id that still has none `after` a while.
        after: That while: a number of rows, a `timedelta`, or text such as ``"12h"``. A length of
            time needs the `time` of each row.
        max_waiting: How many rows can wait for labels. Beyond that, the oldest are forgotten.
        device: ``cpu``, or ``cuda`` with the ``torch`` extra.
        seed: Seed of the anchors, the trees and the batches that train the kernel.

    Examples:
        >>> from river import datasets, evaluate, metrics
        >>> model = QISKClassifier()
        >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
        Accuracy: 9...%
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        balanced: bool = False,
        threshold: tuple[Any, float] | float | None = None,
        assume: Any = None,
        after: int | str | timedelta | None = None,
        max_waiting: int = MAX_WAITING,
        device: str = "cpu",
        seed: int | None = 0,
    ) -> None:
        self.preset = preset
        self.balanced = balanced
        self.device = device
        self.seed = seed
        self._stream = Stream(preset=preset, balanced=balanced, device=device, seed=seed)
        self._notifier = Notifier()
        self._versions: dict[Path, Any] = {}  # of the files that it was loaded from or saved to
        self.threshold = threshold
        self.set_waiting(assume=assume, after=after, max_waiting=max_waiting)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def threshold(self) -> tuple[Any, float] | float | None:
        """The class and the probability that decide, or None. It can be set at any time."""
        return self._stream.threshold

    @threshold.setter
    def threshold(self, value: tuple[Any, float] | float | None) -> None:
        stream, chosen = self._stream, None if value is None else Threshold.parse(value)
        stream.configure(chosen, stream.store.limit, stream.silence)

    def set_waiting(
        self,
        *,
        assume: Any = None,
        after: int | str | timedelta | None = None,
        max_waiting: int = MAX_WAITING,
    ) -> None:
        """Set all three of these settings afresh. They are those of the constructor."""
        if (assume is None) != (after is None):
            raise InputError("`assume` and `after` go together, as in assume=0, after='12h'.")
        if max_waiting < 1:
            raise InputError(f"`max_waiting` must be at least 1, not {max_waiting}.")
        silence = None if after is None else (assume, Span.parse(after, "`after`"))
        self._stream.configure(self._stream.threshold, max_waiting, silence)
        self.assume, self.after, self.max_waiting = assume, after, max_waiting

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        """Learn from one row.

        Args:
            x: Its features, by name.
            y: Its label.
        """
        if not is_missing_label(y):
            stream = self._stream
            stream.label((y,), None, stream.features.row(x, adopts=True))
            self._notifier.check(stream)

    def predict_one(
        self, x: Mapping[Any, Any], row_id: Hashable = None, *, time: Any = None
    ) -> Any:
        """Classify one row.

        Args:
            x: Its features, by name.
            row_id: If given, the row is kept under it for `learn_late`.
            time: When a row with an id came, as a `datetime` or in seconds.

        Returns:
            A class, or None before the first label.
        """
        choice = self._answer_one(x, row_id, time).choice
        return self._stream.classes.names[choice] if choice >= 0 else None

    def predict_proba_one(
        self, x: Mapping[Any, Any], row_id: Hashable = None, *, time: Any = None
    ) -> dict[Any, float]:
        """Give each class's probability for one row.

        Args:
            x: Its features, by name.
            row_id: If given, the row is kept under it for `learn_late`.
            time: When a row with an id came, as a `datetime` or in seconds.

        Returns:
            Probabilities by class. It is empty before the first label.
        """
        return self._by_class(self._answer_one(x, row_id, time))

    def learn_late(self, row_id: Hashable, y: Any) -> None:
        """Take the label of a row that was predicted with an id. Labels may come in any order.

        Args:
            row_id: The id of a row that waits, or that has its label by `assume`.
            y: Its label.

        Examples:
            >>> model = QISKClassifier()
            >>> model.predict_one({"sum": 12.5}, row_id="order 17")
            >>> model.learn_late("order 17", "paid")
            >>> model.predict_one({"sum": 12.5})
            'paid'
        """
        self.learn_late_many([row_id], [y])

    def learn_late_many(
        self, row_ids: Iterable[Hashable], y: Iterable[Any], *, skip_stale: bool = False
    ) -> list[Hashable]:
        """Take several late labels.

        Args:
            row_ids: Ids that rows were predicted with.
            y: A label for each. A row whose label is missing goes on waiting.
            skip_stale: Pass over ids that are unknown or have a label. Otherwise such an id is an
                error, and nothing is learned.

        Returns:
            The ids that were passed over.
        """
        ids = as_list(row_ids)
        labels = {}
        stale = []
        for row_id, label in zip(ids, _one_each(y, len(ids), "labels"), strict=True):
            row = self._stream.store.find(row_id) if skip_stale else self._row(row_id)
            if row and (row.label == NO_LABEL or row.is_assumed):
                if not is_missing_label(label):
                    labels[id_key(row_id)] = label
            elif row and not skip_stale:
                raise InputError(
                    f"The row {row_id!r} already has the label "
                    f"{self._stream.classes.names[row.label]!r}. To change it, use `correct`."
                )
            else:
                stale.append(row_id)
        self._stream.label(list(labels.values()), list(labels))
        self._notifier.check(self._stream)
        return stale

    def correct(self, row_id: Hashable, y: Any) -> None:
        """Change a row's label. The model becomes what it would have been with the right one.

        Args:
            row_id: The id that the row was predicted with.
            y: Its right label, or None to withdraw the label and let the row wait again.

        Examples:
            >>> model = QISKClassifier()
            >>> model.predict_one({"sum": 12.5}, row_id=17)
            >>> model.learn_late(17, "paid")
            >>> model.correct(17, "fraud")
            >>> model.predict_one({"sum": 12.5})
            'fraud'
        """
        self.correct_many([row_id], [y])

    def correct_many(self, row_ids: Iterable[Hashable], y: Iterable[Any]) -> None:
        """The same as `correct` on each row. If an id is unknown, nothing changes.

        Args:
            row_ids: Ids that rows were predicted with.
            y: The right label of each, or None.
        """
        ids = [self._row(row_id).id for row_id in as_list(row_ids)]
        labels = _one_each(y, len(ids), "labels")
        self._stream.label([None if is_missing_label(each) else each for each in labels], ids)

    @property
    def waiting_ids(self) -> list[Hashable]:
        """The ids of the rows that wait for a label, the oldest first."""
        rows = self._stream.store.waiting.values()
        return [row.id for row in sorted(rows, key=lambda row: row.serial)]

    def served(self, row_id: Hashable) -> tuple[Any, dict[Any, float]]:
        """Give a row's answer again, as it was served.

        Args:
            row_id: The id that the row was predicted with.

        Returns:
            The class and the probabilities; None and nothing if no label had come by then.
        """
        row = self._row(row_id)
        return self._stream.classes.names[row.choice] if row.choice >= 0 else None, self._by_class(
            row
        )

    def explain(self, x: Mapping[Any, Any], label: Any = None) -> Explanation:
        """Say why a row would get its answer. Nothing is learned or kept.

        Args:
            x: Its features, by name.
            label: The class whose probability is explained. By default, the predicted one.

        Returns:
            The `label` and its `probability`; the `effects` of the features on its log-odds, the
            largest first; and three `neighbours`, with their `row`, `id`, `label` and `distance`.

        Examples:
            >>> model = QISKClassifier()
            >>> for i in range(200):
            ...     model.learn_one({"sum": i * 37 % 101, "hour": i % 24}, i * 37 % 101 > 70)
            >>> why = model.explain({"sum": 95, "hour": 3})
            >>> why.label, list(why.effects), why.neighbours[0].label
            (True, ['sum', 'hour'], True)
        """
        self._stream.advance()  # it applies any corrections that the next answer would
        return explain(self._stream, self._stream.features.row(x, adopts=False), label)

    def advance(self, time: Any) -> None:
        """Let time pass with no row, so that rows that have waited long enough get `assume`.

        Args:
            time: The present, as a `datetime` or in seconds.
        """
        self._stream.advance(seconds(time))

    def snapshot(self, name: str) -> None:
        """Mark the present, for `roll_back`. The last ten snapshots are kept.

        Args:
            name: What to call it.
        """
        self._stream.snapshot(name)

    @property
    def snapshots(self) -> list[Snapshot]:
        """The `name` of each snapshot and the `changes` to labels since, the oldest first."""
        return self._stream.snapshots.listed()

    def roll_back(self, name: str) -> None:
        """Undo each label, correction and withdrawal since a snapshot. Served rows stay.

        Args:
            name: The snapshot.
        """
        indices = {snapshot.name: index for index, snapshot in enumerate(self.snapshots)}
        self._stream.roll_back(choose(indices, name, "snapshot"))

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> None:
        """The same as `learn_one` on each row in turn, and faster.

        Args:
            X: Rows, in time order.
            y: Their labels.
        """
        rows, labels, _ = self._labelled(X, y)
        self._stream.label(labels, None, rows)
        self._notifier.check(self._stream)

    def predict_many(
        self,
        X: "pd.DataFrame",
        row_ids: Iterable[Hashable] | None = None,
        *,
        times: Iterable[Any] | None = None,
    ) -> Any:
        """Classify rows.

        Args:
            X: The rows.
            row_ids: If given, each row is kept under its id for `learn_late_many`.
            times: When each row with an id came.

        Returns:
            A series of classes, which are None before the first label.
        """
        import pandas as pd

        frame = as_pandas(X)
        classes = [*self._stream.classes.names, None]  # −1 is no choice
        choices = [row.choice for row in self._answer_frame(frame, row_ids, times)]
        return series_like(X, pd.Series([classes[k] for k in choices], index=frame.index))

    def predict_proba_many(
        self,
        X: "pd.DataFrame",
        row_ids: Iterable[Hashable] | None = None,
        *,
        times: Iterable[Any] | None = None,
    ) -> "pd.DataFrame":
        """Give each class's probability for rows.

        Args:
            X: The rows.
            row_ids: If given, each row is kept under its id for `learn_late_many`.
            times: When each row with an id came.

        Returns:
            A frame with a column for each class.
        """
        frame = as_pandas(X)
        return frame_like(X, self._frame(self._answer_frame(frame, row_ids, times), frame.index))

    def predict_then_learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> "pd.DataFrame":
        """Predict each row and then learn its label, as the one-row methods would, and faster.

        Args:
            X: Rows, in time order.
            y: Their labels.

        Returns:
            The probabilities of each row that has a label, from just before that label.
        """
        rows, labels, index = self._labelled(X, y)
        served = self._stream.serve(rows, labels=labels)
        self._notifier.check(self._stream)
        return frame_like(X, self._frame(served, index))

    @property
    def drifts(self) -> list[Drift]:
        """When the error jumped, and which features moved then."""
        return self._stream.drifts

    @property
    def alerts(self) -> list[Alert]:
        """Features that changed, and classes whose share of the answers did; the latest last."""
        return self._stream.alerts

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """By how much the log loss of the latest rows rises without each feature, largest first."""
        return importances(self._stream)

    def save(self, path: str | os.PathLike[str], *, journal: bool = False) -> None:
        """Write the model, with the rows that wait, to a versioned file that holds no code.

        ``qisk run --state`` takes the same file. It is an error if another process is using the
        file, or has changed it since this model read or wrote it.

        Args:
            path: The file, which is replaced atomically.
            journal: Until the next save, log each call beside the file. `load` then recovers all
                of them, even if this process is killed. The file stays locked meanwhile.
        """
        stream, target = self._stream, Path(path).resolve()
        was_logging = stream.journal and stream.journal.is_open_for(target)
        file = StateFile(Path(path), gathers=False, yields=True)
        try:
            is_changed = self._versions.get(target) not in (None, signature(target))
            if is_changed and not was_logging and target.exists():
                raise InputError(
                    f"{path} has changed since this model read it, and saving would lose that. "
                    "Load it again, or save under another name."
                )
            file.save(stream)
            self._versions[target] = signature(target)
        except BaseException:
            file.close()
            raise
        if not journal:
            stream.journal = None
            file.close()

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "cpu") -> Self:
        """Read what `save` or ``qisk run --state`` wrote, with its journal.

        Args:
            path: The file.
            device: Where the model is to run.

        Returns:
            A classifier that goes on exactly as the saved one would have.
        """
        version = signature(Path(path))
        stream = load(Path(path), device)
        self = cls(**stream.settings, device=device, max_waiting=stream.store.limit)
        if stream.silence:
            self.assume, self.after = stream.silence.label, str(stream.silence.after)
        self._stream = stream
        self._versions[Path(path).resolve()] = version
        return self

    def _row(self, row_id: Hashable) -> Row:
        if row := self._stream.store.find(row_id):
            return row
        near = self._stream.store.near(row_id)
        advice = "Predict it first." if near is None else f"Is it {near!r}?"
        raise InputError(f"No row with the id {row_id!r} waits for a label or has one. {advice}")

    def _by_class(self, row: Row) -> dict[Any, float]:
        if row.choice < 0 or row.p is None:
            return {}
        return dict(zip(self._stream.classes.names, row.p.tolist(), strict=False))

    def _answer_one(self, x: Mapping[Any, Any], row_id: Hashable, time: Any) -> Row:
        stream = self._stream
        # A row must keep all its features, or be known by them, until its label comes.
        X = stream.features.row(x, adopts=row_id is not None or not stream.store.learned)
        row = stream.serve(X)[0] if row_id is None else self._serve(X, [row_id], [time])[0]
        self._notifier.check(stream, None if x.keys() >= stream.features.used.keys() else X)
        return row

    def _answer_frame(self, X: "pd.DataFrame", row_ids: Any, times: Any) -> list[Row]:
        stream = self._stream
        rows = stream.features.rows(
            _sorted(X), adopts=row_ids is not None or not stream.store.learned
        )
        if row_ids is None:
            served = stream.serve(rows)
        else:
            moments = [None] * len(X) if times is None else _one_each(times, len(X), "times")
            served = self._serve(rows, _one_each(row_ids, len(X), "ids"), moments)
        self._notifier.check(stream, rows)
        return served

    def _serve(self, X: np.ndarray, ids: list[Hashable], moments: list[Any]) -> list[Row]:
        stream, times = self._stream, list(map(seconds, moments))
        needs_time = times and stream.silence and stream.silence.after.is_time
        if needs_time and stream.clock.now_ == -np.inf and np.isnan(times).all():
            raise InputError("`after` is a length of time, so each row with an id needs its time.")
        return stream.serve(X, ids, times)

    def _labelled(self, X: Any, y: Any) -> tuple[np.ndarray, list[Any], "pd.Index"]:
        """The rows that have labels, those labels, and the rows' index."""
        frame = as_pandas(X)
        labels = _one_each(y, len(frame), "labels")
        has_label = np.array([not is_missing_label(label) for label in labels], bool)
        frame = frame[has_label]
        known = [label for label, is_there in zip(labels, has_label, strict=True) if is_there]
        return self._stream.features.rows(_sorted(frame), adopts=True), known, frame.index

    def _frame(self, rows: list[Row], index: "pd.Index") -> "pd.DataFrame":
        import pandas as pd

        names = self._stream.classes.names
        return pd.DataFrame(probabilities(rows, len(names)), index=index, columns=names)


def _sorted(X: "pd.DataFrame") -> "pd.DataFrame":
    """Columns in the order that a dict's keys get, so that frames and dicts give the same model."""
    return X.iloc[:, sorted(range(X.shape[1]), key=lambda j: repr(X.columns[j]))]


def _one_each(values: Any, rows: int, what: str) -> list[Any]:
    listed = as_list(values)
    if len(listed) != rows:
        raise InputError(f"There are {rows} rows but {len(listed)} {what}.")
    return listed
