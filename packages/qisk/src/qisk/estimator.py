"""The streaming classifier with scikit-learn's verbs."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from ._shared.errors import InputError
from .alerts.notices import Alert, Drift
from .categories import is_missing_label
from .classes import Classes
from .explanation import importances
from .features.kinds import NUMERIC
from .frames import as_pandas
from .notifier import Notifier
from .served.rows import Row, probabilities
from .stream import Stream


class QISKEstimator(ClassifierMixin, BaseEstimator):
    """`QISKClassifier` for arrays. Rows are taken in time order, and the latest count most.

    For late labels, `predict` rows when they come, and `partial_fit` them when their labels do.

    Args:
        preset: ``default``, or ``fast`` for more speed and less accuracy.
        balanced: Let `predict` decide as if all classes were equally common. The probabilities
            stay true.
        categorical_features: Columns that are only categories: as names, positions (negative ones
            too) or a mask. A frame's text, dates and durations are found without it, and whole
            numbers count as codes too.
        device: ``cpu``, or ``cuda`` with the ``torch`` extra.
        random_state: A seed, a `RandomState`, or None for NumPy's global one.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> QISKEstimator().fit(X, X[:, 0] > 0).predict([[1.0, 0.0], [-1.0, 0.0]]).tolist()
        [True, False]
    """

    classes_: np.ndarray
    _categories: list[int]

    def __init__(
        self,
        *,
        preset: str = "default",
        balanced: bool = False,
        categorical_features: Sequence[int | str] | ArrayLike | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.preset = preset
        self.balanced = balanced
        self.categorical_features = categorical_features
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn afresh.

        Args:
            X: Rows (n, d), in time order. NaN is missing.
            y: Their labels.

        Returns:
            This estimator.
        """
        self.__dict__.pop("model_", None)
        rows, labels = self._take(X, y, None)
        self.model_.label(labels, None, rows)
        self._notifier.check(self.model_)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from the next rows.

        Args:
            X: Rows (n, d), in time order.
            y: Their labels. A row whose label is None or NaN is passed over.
            classes: Not needed, since new ones may come at any time.

        Returns:
            This estimator.
        """
        X = as_pandas(X)
        labels = np.asarray(y)
        if labels.ndim == 1 and labels.dtype.kind in "fO":
            known = np.array([not is_missing_label(label) for label in labels.tolist()], bool)
            if not known.all() and len(known) == np.shape(X)[0]:
                if not known.any():
                    return self
                X = _safe_indexing(X, known)
                y = np.array(labels[known].tolist())
        rows, known_labels = self._take(X, y, classes)
        self.model_.label(known_labels, None, rows)
        self._notifier.check(self.model_)
        return self

    def predict_then_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None
    ) -> np.ndarray:
        """Predict each row and then learn its label, much faster than one row at a time.

        Args:
            X: Rows (n, d), in time order.
            y: Their labels.
            classes: Classes that are to have a column even if they have not yet occurred.

        Returns:
            Each row's probabilities (n, K) from just before its label.
        """
        rows, labels = self._take(X, y, classes)
        served = self.model_.serve(rows, labels=labels)
        self._notifier.check(self.model_)
        return self._sorted(served)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give each class's probability.

        Args:
            X: Rows (n, d).

        Returns:
            Probabilities (n, K), in the order of `classes_`.
        """
        return self._sorted(self._answer(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Classify rows.

        Args:
            X: Rows (n, d).

        Returns:
            A class (n,) for each.
        """
        answers = self._answer(X)
        if self.balanced:
            return self.classes_[self._positions()[[row.choice for row in answers]]]
        return self.classes_[self._sorted(answers).argmax(1)]  # ties as in `predict_proba`

    @property
    def feature_importances_(self) -> np.ndarray:
        """By how much the log loss of the latest rows rises without each feature."""
        rises = importances(self.model_)
        return np.array([rises.get(name, 0.0) for name in self._names])

    @property
    def drifts_(self) -> list[Drift]:
        """When the error jumped, and which features moved then."""
        return self.model_.drifts

    @property
    def alerts_(self) -> list[Alert]:
        """Features that changed, and classes whose share of the answers did; the latest last."""
        return self.model_.alerts

    def _take(self, X: Any, y: Any, classes: Any) -> tuple[np.ndarray, list[Any]]:
        """Check rows and labels, and make the model if these are its first."""
        X = as_pandas(X)
        first = not hasattr(self, "model_")
        if first:
            self._categories = self._categorical(X)
        cells = self._checked(X, reset=first)
        labels = check_X_y(np.zeros((len(cells), 1)), y, estimator=self)[1]
        check_classification_targets(labels)
        labels = _respelled(labels, Classes(() if first else self.classes_.tolist()))
        known = [labels]
        if classes is not None:
            known.append(np.asarray(classes))
        if not first:
            known.append(self.classes_)
        self.classes_ = np.unique(np.concatenate(known))
        if first:
            self.model_: Stream = Stream(
                preset=self.preset, balanced=self.balanced, device=self.device, seed=self._seed()
            )
            self._notifier = Notifier()
            if isinstance(cells, np.ndarray):
                self.model_.features.declare(dict.fromkeys(self._names, NUMERIC))
        return self._rows(cells), labels.tolist()

    def _answer(self, X: Any) -> list[Row]:
        check_is_fitted(self, "model_")
        rows = self._rows(self._checked(as_pandas(X), reset=False))
        served = self.model_.serve(rows)
        self._notifier.check(self.model_, rows if len(rows) > 1 else None)
        return served

    @property
    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """Return an array of numbers; or a frame, if `X` is one or holds categories."""
        import pandas as pd

        if self._categories and not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(np.array(X, object))
        if isinstance(X, pd.DataFrame) and X.size:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X.set_axis(self._names, axis=1)
        return validate_data(
            self, X, dtype=float, ensure_all_finite=False, order="C", copy=True, reset=reset
        )

    def _rows(self, cells: Any) -> np.ndarray:
        import pandas as pd

        features = self.model_.features
        if isinstance(cells, np.ndarray):
            if features.are_numbers(self._names):
                return cells
            cells = pd.DataFrame(cells, columns=self._names)
        return features.rows(
            cells, adopts=True, categories=[self._names[j] for j in self._categories]
        )

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _categorical(self, X: Any) -> list[int]:
        """The positions of the columns that are named as categories."""
        names = list(getattr(X, "columns", ()))
        given: Any = self.categorical_features
        if given is not None and not (isinstance(given, str) and given == "from_dtype"):
            return _columns(list(given), names, np.shape(X)[-1])
        return []

    def _positions(self) -> np.ndarray:
        """Where each of the model's classes, which are in order of appearance, is in `classes_`."""
        return np.searchsorted(self.classes_, np.array(self.model_.classes.names))

    def _sorted(self, rows: list[Row]) -> np.ndarray:
        spread = np.zeros((len(rows), len(self.classes_)))
        spread[:, self._positions()] = probabilities(rows, len(self.model_.classes))
        return spread


def _respelled(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Labels with one spelling for each class: that in `classes`, which gains the new ones."""
    distinct, positions = np.unique(labels, return_inverse=True)
    numbers = [
        classes.add(label) if (number := classes.find(label)) is None else number
        for label in distinct.tolist()
    ]
    names = [classes.names[number] for number in numbers]
    is_unchanged = list(map(repr, names)) == list(map(repr, distinct.tolist()))
    return labels if is_unchanged else np.array(names)[positions]


def _columns(given: list[Any], names: list[Any], width: int) -> list[int]:
    """The positions that names, positions or a mask stand for."""
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        if len(given) != width:
            raise InputError(f"`categorical_features` masks {len(given)} columns, not {width}.")
        return np.flatnonzero(given).tolist()
    positions = set()
    for item in given:
        if isinstance(item, str) and item in names:
            positions.add(names.index(item))
        elif isinstance(item, Integral) and -width <= int(item) < width:
            positions.add(int(item) % width)
        else:
            raise InputError(f"`categorical_features` holds {item!r}, which is no column of X.")
    return sorted(positions)
