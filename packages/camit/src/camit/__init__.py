"""Time-aware car-model data sets, and classifiers that are kept current across years."""

from typing import TYPE_CHECKING

from . import metrics
from ._shared.errors import InputError
from ._shared.lazy import lazy_exports
from .collect.importing import import_photos
from .splitting import split

if TYPE_CHECKING:
    from .drift import measure_drift
    from .evaluation import evaluate
    from .model import Model
else:
    __getattr__ = lazy_exports(
        __name__, {"Model": ".model", "evaluate": ".evaluation", "measure_drift": ".drift"}
    )

__all__ = ["InputError", "Model", "evaluate", "import_photos", "measure_drift", "metrics", "split"]
