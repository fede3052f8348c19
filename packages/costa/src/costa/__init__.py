"""Label a stream of images from class names or examples, and say "unknown" for the rest."""

from . import metrics
from ._shared.errors import InputError
from .benchmark.runner import compare
from .benchmark.setup import Setup
from .methods import Method, create_method
from .metrics import UNKNOWN
from .sorting.classifier import Classifier, Label
from .task import Answers, Batch, Task

__all__ = [
    "UNKNOWN",
    "Answers",
    "Batch",
    "Classifier",
    "InputError",
    "Label",
    "Method",
    "Setup",
    "Task",
    "compare",
    "create_method",
    "metrics",
]
