"""Classifiers that learn from frozen embeddings, one year at a time."""

from .base import Classifier
from .fecam import FeCAM
from .kernel_ridge import KernelRidge
from .ncm import NCM, NCMTI
from .probe import LinearProbe
from .randumb import RanDumb
from .ranpac import RanPAC

CLASSIFIERS: dict[str, type[Classifier]] = {
    "ncm": NCM,
    "ncm-ti": NCMTI,
    "fecam": FeCAM,
    "randumb": RanDumb,
    "ranpac": RanPAC,
    "kernel": KernelRidge,
    "probe": LinearProbe,
}

__all__ = [
    "CLASSIFIERS",
    "NCM",
    "NCMTI",
    "Classifier",
    "FeCAM",
    "KernelRidge",
    "LinearProbe",
    "RanDumb",
    "RanPAC",
]
