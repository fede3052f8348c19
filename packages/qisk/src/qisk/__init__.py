"""Classify tabular streams under concept drift, with quantum-inspired kernels."""

from typing import TYPE_CHECKING

from . import metrics
from ._shared.errors import InputError
from ._shared.lazy import lazy_exports

if TYPE_CHECKING:
    from .benchmark.runner import Setup, compare
    from .classifier import QISKClassifier
    from .estimator import QISKEstimator
    from .paper import PaperQISK
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "PaperQISK": ".paper",
            "QISKClassifier": ".classifier",
            "QISKEstimator": ".estimator",
            "Setup": ".benchmark.runner",
            "compare": ".benchmark.runner",
        },
    )

__all__ = [
    "InputError",
    "PaperQISK",
    "QISKClassifier",
    "QISKEstimator",
    "Setup",
    "compare",
    "metrics",
]
