"""The paper's method, and each of its parts on its own."""

from .alignment import spsa, weighted_alignment
from .density_ratio import (
    discriminator_ratio,
    importance_weights,
    mean_matching_ratio,
    residual_ratio,
)
from .drift import DriftVote
from .kernels import fidelity
from .model import PaperQISK
from .nystroem import QuantumNystroem

__all__ = [
    "DriftVote",
    "PaperQISK",
    "QuantumNystroem",
    "discriminator_ratio",
    "fidelity",
    "importance_weights",
    "mean_matching_ratio",
    "residual_ratio",
    "spsa",
    "weighted_alignment",
]
