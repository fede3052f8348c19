"""Fidelity kernels of product states, one qubit for each feature. All of it is classical.

Shapes throughout qisk: n and m rows, d features, K classes.

The paper names X, Y and Z rotation kernels. From |0⟩, X and Y give the same kernel and Z a
constant, so each qubit starts 30° from Z in the XZ plane instead. Y is then the paper's kernel.
"""

from typing import Literal

import numpy as np

from .._shared.errors import choose

Kernel = Literal["x", "y", "z", "rbf"]

# sin² of the angle between the start state and the axis.
_SIN_SQUARED = {"x": 0.75, "y": 1.0, "z": 0.25}


def fidelity(a: np.ndarray, b: np.ndarray, axis: str = "y") -> np.ndarray:
    """|⟨ψ(a)|ψ(b)⟩|² for rotation angles a (n, d) and b (m, d). For Y it is Π cos²((a − b)/2).

    Args:
        a: Angles, one for each qubit of each row.
        b: Those of other rows.
        axis: The axis of rotation: ``x``, ``y`` or ``z``.

    Returns:
        The kernel matrix (n, m).

    >>> fidelity(np.array([[0.0, 0.0]]), np.array([[np.pi / 2, 0.0]])).round(3)
    array([[0.5]])
    """
    half = choose(_SIN_SQUARED, axis, "axis") / 2
    product = np.ones((len(a), len(b)))
    # cos(a − b) as a matrix product needs n + m sines, not n·m.
    left, right = (np.stack([np.cos(x.T), np.sin(x.T)], axis=2) for x in (a, b))  # (d, n, 2)
    for p, q in zip(left, right, strict=True):
        product *= 1 - half + half * (p @ q.T)
    return product


def gaussian(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """exp(−‖a − b‖²/4): the classical kernel that the Y fidelity tends to at small angles."""
    distance = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
    return np.exp(-distance.clip(0) / 4)


def gram(a: np.ndarray, b: np.ndarray, kernel: Kernel) -> np.ndarray:
    """The named kernel's matrix, (n, m)."""
    return gaussian(a, b) if kernel == "rbf" else fidelity(a, b, kernel)
