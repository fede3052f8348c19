"""What the user's labels say: of the rows near them, of the names, and of the model's confidence.

Shapes: n labelled rows.
"""

import numpy as np

from .constants import SETTINGS
from .maths import softmax

_POWERS = np.geomspace(0.1, 4, 33)


class Correction:
    """Logistic regression on some labelled rows, which corrects the names' logits.

    A label that the names expected moves nothing. One that they did not moves the rows like it.

    Attributes:
        left_out: The shift (n, C) at each labelled row, about as it would be without its label.
    """

    def __init__(self, white: np.ndarray, offsets: np.ndarray, targets: np.ndarray) -> None:
        # Half of the rows' scatter bounds the Hessian (Böhning, 1992), so one inverse serves.
        penalty = SETTINGS.penalty * np.eye(white.shape[1], dtype=np.float32)
        self.weights = np.zeros((white.shape[1], targets.shape[1]), np.float32)
        inverse = np.linalg.inv(white.T @ white / 2 + penalty) if len(white) else penalty
        for _ in range(SETTINGS.correction_rounds if len(white) else 0):
            errors = targets - softmax(offsets + white @ self.weights)
            self.weights += inverse @ (white.T @ errors - SETTINGS.penalty * self.weights)
        shifts = white @ self.weights
        variance = np.einsum("nk,nk->n", white @ inverse, white)[:, None]
        errors = targets - softmax(offsets + shifts)
        self.left_out = shifts - errors * variance / (1 - variance / 2)

    def shifts(self, white: np.ndarray) -> np.ndarray:
        return white @ self.weights


class Smoother:
    """Kernel ridge regression from some labelled rows, which spreads a value to rows like them."""

    def __init__(self, white: np.ndarray) -> None:
        self.white = white
        system = self._kernel(white) + SETTINGS.ridge * np.eye(len(white), dtype=np.float32)
        self.inverse = np.linalg.inv(system)

    def spread(self, values: np.ndarray, white: np.ndarray) -> np.ndarray:
        """From values (n,) at the labelled rows to values at the rows `white`."""
        return self._kernel(white) @ (self.inverse @ values)

    def _kernel(self, white: np.ndarray) -> np.ndarray:
        return np.exp(SETTINGS.kernel_sharpness * (white @ self.white.T - 1))


def contradiction(logits: np.ndarray, labels: np.ndarray) -> float:
    """From 0 to 1, how far the labels (n,) contradict the names' logits (n, C).

    Each label counts by the share of the other classes that the names rank above it, and chance
    gives 1. So a user who only corrects near misses does not discredit the names.

    >>> contradiction(np.eye(3), np.arange(3)), round(contradiction(-np.eye(3), np.arange(3)), 2)
    (0.0, 0.46)
    """
    own = logits[np.arange(len(labels)), labels, None]
    above = (logits > own).sum() / max(logits.shape[1] - 1, 1)
    return float(min(2 * above / (len(labels) + SETTINGS.prior_rows), 1))


def best_power(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor on left-out logits (n, C) that best predicts their labels. Its prior is 1."""

    def log_posterior(power: float) -> float:
        own = softmax(power * logits)[np.arange(len(labels)), labels]
        likelihood = (1 - SETTINGS.label_noise) * own + SETTINGS.label_noise / logits.shape[1]
        return float(np.log(likelihood).sum() - SETTINGS.prior_rows / 2 * np.log(power) ** 2)

    return float(max(_POWERS, key=log_posterior)) if len(labels) else 1.0
