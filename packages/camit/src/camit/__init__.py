"""Time-aware car-model data sets, and classifiers that are kept current across years."""

from typing import TYPE_CHECKING

from . import metrics
from ._shared.errors import InputError
from ._shared.lazy import lazy_exports
from .importing import import_photos
from .splitting import split

if TYPE_CHECKING:
    from .evaluation import evaluate
else:
    __getattr__ = lazy_exports(__name__, {"evaluate": ".evaluation"})

__all__ = ["InputError", "evaluate", "import_photos", "metrics", "split"]
