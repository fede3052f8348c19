"""The streaming classifier with river's verbs."""

import math
import os
import warnings
from collections.abc import Hashable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river import base

from ._shared.errors import InputError
from .categories import cell_value, is_category, is_missing
from .model import Drift, Model

if TYPE_CHECKING:
    import pandas as pd


class QISKClassifier(base.MiniBatchClassifier):
    """A classifier for drifting streams, on quantum-inspired kernels.

    Features may be numbers or text, may be missing, and may come and go, as may classes. None,
    NaN and infinity count as missing, and a row whose label is missing is not learned from.

    Predicting changes no prediction until that same row is learned. Then the parts of the model
    are judged on what they said at the time, which is how it adapts to late labels.

    Args:
        preset: ``default``, or ``fast`` for about twice the speed.
        balanced: Aim at balanced accuracy: probabilities are as if all classes were equally common.
        device: ``cpu``, or ``cuda`` with the ``torch`` extra.
        seed: Seed of the anchors and of the batches that train the kernel.

    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.Phishing(), QISKClassifier(), metrics.Accuracy())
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
        self._warned: set[Hashable] = set()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        if not is_missing(y):
            if not x.keys() <= self._model.features.keys():
                self._add_features(x)
            self._model.learn(self._row(x), (y,))

    def predict_proba_one(self, x: Mapping[Any, Any], row_id: Hashable = None) -> dict[Any, float]:
        """Each class's probability. With a `row_id`, the row is kept for `learn_late`."""
        if row_id is not None:
            self._model.hold(row_id, dict(x))
        p = self._model.predict_proba(self._row(x))
        return dict(zip(self._model.classes, p[0].tolist(), strict=True))

    def learn_late(self, row_id: Hashable, y: Any) -> None:
        """Take the label of a row that was predicted with this `row_id`, in any order."""
        if row_id not in self._model.waiting:
            raise InputError(f"No row with the id {row_id!r} waits for a label. Predict it first.")
        self.learn_one(self._model.waiting.pop(row_id), y)

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> None:
        """The same as `learn_one` on each row in turn, and faster."""
        self.predict_then_learn_many(X, y)

    def predict_proba_many(self, X: "pd.DataFrame") -> "pd.DataFrame":
        return self._frame(self._model.predict_proba(self._rows(X)), X.index)

    def predict_then_learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> "pd.DataFrame":
        """Learn as `learn_many`; return each labelled row's probabilities from before its label."""
        labels = y.tolist()
        if len(labels) != len(X):
            raise InputError(f"There are {len(X)} rows but {len(labels)} labels.")
        X = X[[not is_missing(label) for label in labels]] if labels else X
        new = [name for name in X.columns if name not in self._model.features]
        firsts = {name: next((v for v in X[name] if not is_missing(v)), None) for name in new}
        self._add_features(firsts)
        p = self._model.learn(self._rows(X), (label for label in labels if not is_missing(label)))
        return self._frame(p, X.index)

    @property
    def drifts(self) -> list[Drift]:
        """When the error jumped, and which features moved then."""
        return self._model.drifts

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """Each feature's share of the kernel's distance, largest first."""
        return self._model.importances

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a versioned file that holds no code."""
        self._model.save(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "cpu") -> Self:
        """Read what `save` wrote."""
        model, more = Model.load(Path(path), device=device)
        if more:
            raise InputError(f"{path} holds a table's columns and spellings. Use it with qisk run.")
        self = cls(**model.settings, device=device)
        self._model = model
        return self

    def _add_features(self, x: Mapping[Any, Any]) -> None:
        """A feature's first value decides its kind. Sorted, so that the dict's order is nothing."""
        new = (
            name for name, v in x.items() if name not in self._model.features and not is_missing(v)
        )
        kinds = {name: is_category(x[name]) for name in sorted(new, key=repr)}
        for name in (name for name in kinds if isinstance(x[name], date)):
            self._warn(
                name, "holds dates, which count as categories. Give hour and weekday instead"
            )
        if kinds:
            self._model.add_features(kinds)

    def _row(self, x: Mapping[Any, Any]) -> np.ndarray:
        if not self._model.has_categories:
            try:  # plain numbers need no look at each cell
                return np.array([list(map(x.get, self._model.features))], float)
            except (TypeError, ValueError, OverflowError):
                pass
        kinds = zip(self._model.features, self._model.engine.categorical_.tolist(), strict=True)
        return np.array(
            [[self._cell(name, x.get(name), categorical) for name, categorical in kinds]], float
        )

    def _rows(self, X: "pd.DataFrame") -> np.ndarray:
        rows = np.full((len(X), len(self._model.features)), np.nan)
        for name, column in X.items():
            if (j := self._model.features.get(name)) is None:
                continue
            categorical = self._model.engine.categorical_[j]
            if column.dtype.kind in "fiub" and not categorical:
                rows[:, j] = column.to_numpy(float, na_value=np.nan)
            else:
                rows[:, j] = [self._cell(name, value, categorical) for value in column]
        return rows

    def _cell(self, name: Hashable, value: Any, categorical: bool) -> float:
        number = cell_value(value, categorical)
        if math.isnan(number) and not is_missing(value):
            self._warn(name, f"began with numbers, so {value!r} and its like count as missing")
        return number

    def _warn(self, name: Hashable, problem: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(f"The feature {name!r} {problem}.", stacklevel=2)

    def _frame(self, p: np.ndarray, index: Any) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(p, index=index, columns=list(self._model.classes))
