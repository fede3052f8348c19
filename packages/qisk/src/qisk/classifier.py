"""The streaming classifier with river's verbs."""

import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river import base

from ._shared.errors import InputError
from .categories import is_missing_label
from .core.engine import Answers
from .features import Features
from .frames import as_list, as_pandas, frame_like, series_like
from .model import Alert, Drift, Model

if TYPE_CHECKING:
    import pandas as pd


class QISKClassifier(base.MiniBatchClassifier):
    """A classifier for drifting streams, on quantum-inspired kernels.

    Features may be numbers or text, may be missing, and may come and go, as may classes. None,
    NaN and infinity count as missing, and a row whose label is missing is not learned from.
    Frames may be of pandas or polars, and results are of the same library.

    Each part of the model is judged on what it said when a row was predicted, so the model finds
    out by itself how late labels come. While they are late, it adds trees and neighbours.

    Args:
        preset: ``default``, or ``fast`` for about twice the speed.
        balanced: Decide as if all classes were equally common, for balanced accuracy. The
            probabilities stay true.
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
        device: str = "cpu",
        seed: int | None = 0,
    ) -> None:
        self.preset = preset
        self.balanced = balanced
        self.device = device
        self.seed = seed
        self._model = Model(preset=preset, balanced=balanced, device=device, seed=seed)
        self._features = Features(self._model)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        """Learn from one row.

        Args:
            x: Its features, by name.
            y: Its label.
        """
        if not is_missing_label(y):
            self._features.adopt(x)
            self._model.learn(self._features.row(x), (y,))

    def predict_one(self, x: Mapping[Any, Any], row_id: Hashable = None) -> Any:
        """Classify one row.

        Args:
            x: Its features, by name.
            row_id: If given, the row is kept under it for `learn_late`.

        Returns:
            A class, or None before the first label.
        """
        choice = self._answer_one(x, row_id).choices[0]
        return list(self._model.classes)[choice] if choice >= 0 else None

    def predict_proba_one(self, x: Mapping[Any, Any], row_id: Hashable = None) -> dict[Any, float]:
        """Give each class's probability for one row.

        Args:
            x: Its features, by name.
            row_id: If given, the row is kept under it for `learn_late`.

        Returns:
            Probabilities by class. It is empty before the first label.
        """
        p = self._answer_one(x, row_id).p[0]
        return dict(zip(self._model.classes, p.tolist(), strict=True))

    def learn_late(self, row_id: Hashable, y: Any) -> None:
        """Take the label of a row that was predicted with an id. Labels may come in any order.

        Args:
            row_id: The id of one of the last 100,000 rows that wait.
            y: Its label.

        Examples:
            >>> model = QISKClassifier()
            >>> model.predict_one({"sum": 12.5}, row_id="order 17")
            >>> model.learn_late("order 17", "paid")
            >>> model.predict_one({"sum": 12.5})
            'paid'
        """
        self.learn_late_many([row_id], [y])

    def learn_late_many(self, row_ids: Iterable[Hashable], y: Iterable[Any]) -> None:
        """Take several late labels. If an id does not wait for one, nothing is learned.

        Args:
            row_ids: Ids that rows were predicted with.
            y: A label for each. A row whose label is missing goes on waiting.
        """
        ids = as_list(row_ids)
        labels = _one_each(y, len(ids), "labels")
        waiting = self._model.waiting
        known = {}
        for row_id, label in zip(ids, labels, strict=True):
            if row_id not in waiting:
                raise InputError(
                    f"No row with the id {row_id!r} waits for a label. Predict it first."
                )
            if not is_missing_label(label):
                known[row_id] = label
        rows = [waiting.pop(row_id) for row_id in known]
        for x in rows:
            self._features.adopt(x)
        if rows:
            self._model.learn(np.concatenate(list(map(self._features.row, rows))), known.values())

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> None:
        """The same as `learn_one` on each row in turn, and faster.

        Args:
            X: Rows, in time order.
            y: Their labels.
        """
        self._learn_frame(X, y, first_sight=False)

    def predict_many(self, X: "pd.DataFrame", row_ids: Iterable[Hashable] | None = None) -> Any:
        """Classify rows.

        Args:
            X: The rows.
            row_ids: If given, each row is kept under its id for `learn_late_many`.

        Returns:
            A series of classes, which are None before the first label.
        """
        import pandas as pd

        frame = as_pandas(X)
        classes = [*self._model.classes, None]  # −1 is no choice
        choices = self._answer_frame(frame, row_ids).choices
        return series_like(X, pd.Series([classes[k] for k in choices], index=frame.index))

    def predict_proba_many(
        self, X: "pd.DataFrame", row_ids: Iterable[Hashable] | None = None
    ) -> "pd.DataFrame":
        """Give each class's probability for rows.

        Args:
            X: The rows.
            row_ids: If given, each row is kept under its id for `learn_late_many`.

        Returns:
            A frame with a column for each class.
        """
        frame = as_pandas(X)
        return frame_like(X, self._frame(self._answer_frame(frame, row_ids).p, frame.index))

    def predict_then_learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> "pd.DataFrame":
        """Predict each row and then learn its label, as the one-row methods would, and faster.

        Args:
            X: Rows, in time order.
            y: Their labels.

        Returns:
            The probabilities of each row that has a label, from just before that label.
        """
        answers, index = self._learn_frame(X, y, first_sight=True)
        return frame_like(X, self._frame(answers.p, index))

    @property
    def drifts(self) -> list[Drift]:
        """When the error jumped, and which features moved then."""
        return self._model.drifts

    @property
    def alerts(self) -> list[Alert]:
        """Features that vanished, stuck, shifted, changed scale or flipped, the latest last."""
        return self._model.alerts

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """Each feature's share of the kernel's distance, largest first."""
        return self._model.importances

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the rows that wait, to a versioned file that holds no code.

        Args:
            path: The file, which is replaced atomically.
        """
        self._model.save(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "cpu") -> Self:
        """Read what `save` wrote.

        Args:
            path: The file.
            device: Where the model is to run.

        Returns:
            A classifier that goes on exactly as the saved one would have.
        """
        model, more = Model.load(Path(path), device=device)
        if more:
            raise InputError(f"{path} holds a table's columns and spellings. Use it with qisk run.")
        self = cls(**model.settings, device=device)
        self._model = model
        self._features = Features(model)
        return self

    def _answer_one(self, x: Mapping[Any, Any], row_id: Hashable) -> Answers:
        if not self._model.classes:  # so that these rows are known again when their labels come
            self._features.adopt(x)
        if row_id is not None:
            self._model.hold(row_id, dict(x))
        return self._model.predict(self._features.row(x))

    def _answer_frame(self, X: "pd.DataFrame", row_ids: Iterable[Hashable] | None) -> Answers:
        if not self._model.classes:
            self._features.adopt_frame(X)
        if row_ids is not None:
            ids = _one_each(row_ids, len(X), "ids")
            for row_id, x in zip(ids, X.to_dict("records"), strict=True):
                self._model.hold(row_id, x)
        return self._model.predict(self._features.rows(X))

    def _learn_frame(self, X: Any, y: Any, *, first_sight: bool) -> tuple[Answers, "pd.Index"]:
        frame = as_pandas(X)
        labels = _one_each(y, len(frame), "labels")
        has_label = np.array([not is_missing_label(label) for label in labels], bool)
        frame = frame[has_label]
        self._features.adopt_frame(frame)
        known = (label for label, is_there in zip(labels, has_label, strict=True) if is_there)
        rows = self._features.rows(frame)
        return self._model.learn(rows, known, first_sight=first_sight), frame.index

    def _frame(self, p: np.ndarray, index: "pd.Index") -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(p, index=index, columns=list(self._model.classes))


def _one_each(values: Any, rows: int, what: str) -> list[Any]:
    listed = as_list(values)
    if len(listed) != rows:
        raise InputError(f"There are {rows} rows but {len(listed)} {what}.")
    return listed
