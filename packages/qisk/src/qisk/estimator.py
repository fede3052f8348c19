"""The streaming classifier with scikit-learn's verbs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._shared.errors import InputError
from .categories import cell_value, is_missing
from .model import Drift, Model


class QISKEstimator(ClassifierMixin, BaseEstimator):
    """`QISKClassifier` for arrays. Rows are taken in time order, and the latest count most.

    Args:
        categorical_features: Positions or names of the columns that hold categories. A data
            frame's text and categorical columns are found without it.

    The other arguments are those of `QISKClassifier`.

    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> QISKEstimator().fit(X, X[:, 0] > 0).predict([[1.0, 0.0], [-1.0, 0.0]]).tolist()
    [True, False]
    """

    classes_: np.ndarray
    _coded: list[int]

    def __init__(
        self,
        *,
        preset: str = "default",
        balanced: bool = False,
        categorical_features: Sequence[int | str] | None = None,
        device: str = "cpu",
        random_state: int | None = 0,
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
        """Forget everything, and learn from the rows in order."""
        self.__dict__.pop("model_", None)
        self.predict_then_fit(X, y)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from the next rows, but not from those whose label is None or NaN.

        `classes` is not needed: new ones may come at any time.
        """
        labels = np.asarray(y)
        if labels.ndim == 1 and labels.dtype.kind in "fO":
            known = np.array([not is_missing(label) for label in labels.tolist()], bool)
            if not known.all() and len(known) == np.shape(X)[0]:
                if not known.any():
                    return self
                X, y = _safe_indexing(X, known), np.array(labels[known].tolist())
        self.predict_then_fit(X, y, classes)
        return self

    def predict_then_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None
    ) -> np.ndarray:
        """Learn as `partial_fit`; return each row's probabilities from just before its label."""
        first = not hasattr(self, "model_")
        categorical = self._categorical(X) if first else self._coded
        rows, labels = validate_data(
            self, _coded(X, categorical), y, dtype=float, ensure_all_finite=False, reset=first
        )
        check_classification_targets(labels)
        known = [labels, *([] if classes is None else [np.asarray(classes)])]
        self.classes_ = np.unique(np.concatenate(known if first else [*known, self.classes_]))
        if first:
            seed = self.random_state
            model = Model(preset=self.preset, balanced=self.balanced, device=self.device, seed=seed)
            names = getattr(self, "feature_names_in_", range(rows.shape[1]))
            model.add_features({name: j in categorical for j, name in enumerate(names)})
            self.model_, self._coded = model, categorical
        return self._sorted(self.model_.learn(rows, labels.tolist()))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities (n, K), in the order of `classes_`."""
        check_is_fitted(self, "model_")
        coded = _coded(X, self._coded)
        rows = validate_data(self, coded, dtype=float, ensure_all_finite=False, reset=False)
        return self._sorted(self.model_.predict_proba(rows))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the kernel's distance."""
        return self.model_.engine.importances()

    @property
    def drifts_(self) -> list[Drift]:
        """When the error jumped, and which features moved then."""
        return self.model_.drifts

    def _categorical(self, X: Any) -> list[int]:
        names = list(getattr(X, "columns", ()))
        if self.categorical_features is not None:
            return [names.index(c) if isinstance(c, str) else c for c in self.categorical_features]
        kinds = [getattr(dtype, "kind", "f") for dtype in getattr(X, "dtypes", ())] if names else []
        if "M" in kinds:
            raise InputError(
                f"{names[kinds.index('M')]!r} holds dates. Give hour and weekday instead."
            )
        return [j for j, kind in enumerate(kinds) if kind in "OU"]

    def _sorted(self, p: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(p), len(self.classes_)))
        spread[:, np.searchsorted(self.classes_, np.array(list(self.model_.classes)))] = p
        return spread


def _coded(X: Any, columns: list[int]) -> Any:
    """A copy of `X` with category codes in these columns."""
    if not columns:
        return X
    is_frame = hasattr(X, "isetitem")
    X = X.copy() if is_frame else np.array(X, object)
    for j in columns:
        codes = [cell_value(cell, categorical=True) for cell in (X.iloc if is_frame else X)[:, j]]
        if is_frame:
            X.isetitem(j, codes)
        else:
            X[:, j] = codes
    return X
