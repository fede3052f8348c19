"""Time-aware car-model data sets, and classifiers that are kept current across years."""

from typing import TYPE_CHECKING

from . import metrics
from ._shared.errors import InputError
from ._shared.lazy import lazy_exports
from .building import build
from .collect.importing import import_photos
from .splitting import split

if TYPE_CHECKING:
    from .collect.downloading import download
    from .drift import measure_drift
    from .encoders.methods import train_encoder
    from .evaluation import evaluate
    from .exports.exporting import export
    from .model import Model
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Model": ".model",
            "download": ".collect.downloading",
            "evaluate": ".evaluation",
            "export": ".exports.exporting",
            "measure_drift": ".drift",
            "train_encoder": ".encoders.methods",
        },
    )

__all__ = [
    "InputError",
    "Model",
    "build",
    "download",
    "evaluate",
    "export",
    "import_photos",
    "measure_drift",
    "metrics",
    "split",
    "train_encoder",
]
