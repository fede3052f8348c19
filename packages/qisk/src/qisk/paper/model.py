"""QISK as the paper gives it: "Quantum-Inspired Streaming Kernels for Robust Classification".

Ours, where the paper is silent: the tilted start state, the buffer, what a drift resets, the
drift vote's rule, two of the density ratios, and what is smoothed. See docs/qisk-paper.md.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .alignment import spsa, weighted_alignment
from .density_ratio import importance_weights
from .drift import DriftVote
from .kernels import Kernel
from .nystroem import choose_anchors, nystroem_features
from .qubits import QUBITS, ToQubits
from .windowed import WINDOW, Svm, WindowLearner


@dataclass(kw_only=True)
class PaperQISK(WindowLearner):
    """Trainable product-state kernels, importance weights and an SVM, refitted each window.

    Args:
        window: Rows that are gathered before each refit.
        seed: Seed of the anchors, of SPSA and of the drift vote.
        kernels: The ensemble; ``("rbf",)`` gives the classical ablation.
        n_anchors: Anchors of the Nyström map.
        spsa_steps: Steps on each kernel's φ in each window; 0 leaves φ at 1.
        reweight: Whether DRO-Lite weights the older rows.
        detect_drift: Whether a drift vote empties the buffer and renews the anchors.
        buffer: The most older rows that are kept; the paper looks back one window.
        smoothing: The share of the earlier φ and ensemble weights that carries over.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(200, 3))
        >>> model = PaperQISK().partial_fit(X, np.where(X[:, 0] > 0, "up", "down"))
        >>> model.predict([[1.0, 0.0, 0.0]]).tolist()
        ['up']
    """

    kernels: tuple[Kernel, ...] = ("x", "y", "z")
    n_anchors: int = 16
    spsa_steps: int = 10
    reweight: bool = True
    detect_drift: bool = True
    buffer: int = WINDOW
    smoothing: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        self.phi_ = np.ones((len(self.kernels), QUBITS))
        self.mix_ = np.full(len(self.kernels), 1 / len(self.kernels))
        self.drifts_: list[int] = []  # how many rows had been learned at each
        self._rng = np.random.default_rng(self.seed)
        self._vote = DriftVote(seed=self.seed)
        self._old_x: np.ndarray
        self._old_y: np.ndarray

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        if not self._fitted:
            self._restart(X, y)
        elif self.detect_drift:
            known, p = self._predict(X)
            wrong = known[p.argmax(1)] != y
            if self._vote.update(self._encode(X), y, wrong).drift:
                self.drifts_.append(int(self._counts.sum()))
                self._restart(X, y)
        old = self._old_x
        new = self._encode(X)
        rows = np.vstack([old, new])
        labels = np.concatenate([self._old_y, y])
        weights = np.ones(len(rows))
        if self.reweight and len(old):
            weights[: len(old)] = importance_weights(old, new)
        self._align(rows, labels, weights)
        self._svm = Svm("linear", self._features(rows), labels, weights)
        first = max(0, len(rows) - self.buffer)
        self._old_x, self._old_y = rows[first:], labels[first:]

    def _restart(self, X: np.ndarray, y: np.ndarray) -> None:
        self._encode = ToQubits(X)
        self._anchors = choose_anchors(self._encode(X), self.n_anchors, self.seed)
        self._old_x, self._old_y = np.zeros((0, QUBITS)), np.zeros(0, int)
        # The next window is compared with this one, in the new encoding.
        self._vote.update(self._encode(X), y)

    def _align(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        def alignment(kernel: Kernel, phi: np.ndarray) -> float:
            features = nystroem_features(rows * phi, self._anchors * phi, kernel)
            return weighted_alignment(features, labels, weights)

        kept = self.smoothing if self._fitted else 0.0
        scores = np.zeros(len(self.kernels))
        for i, kernel in enumerate(self.kernels):
            tuned = spsa(partial(alignment, kernel), self.phi_[i], self._rng, steps=self.spsa_steps)
            self.phi_[i] = kept * self.phi_[i] + (1 - kept) * tuned
            scores[i] = alignment(kernel, self.phi_[i])
        if scores.any():
            self.mix_ = kept * self.mix_ + (1 - kept) * scores / scores.sum()

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """Side by side, so that their dot product is the weighted sum of the kernels."""
        parts = zip(self.kernels, self.phi_, self.mix_, strict=True)
        return np.hstack(
            [
                np.sqrt(share) * nystroem_features(rows * phi, self._anchors * phi, kernel)
                for kernel, phi, share in parts
            ]
        )

    def _predict(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._svm(self._features(self._encode(X)))
