"""Classifiers that learn from frozen embeddings, one year at a time."""

from .base import Classifier
from .fecam import FeCAM
from .kernel_ridge import KernelRidge
from .ncm import NCM, NCMTI
from .randumb import RanDumb
from .ranpac import RanPAC

CLASSIFIERS: dict[str, type[Classifier]] = {
    "ncm": NCM,
    "ncm-ti": NCMTI,
    "fecam": FeCAM,
    "randumb": RanDumb,
    "ranpac": RanPAC,
    "kernel": KernelRidge,
}

__all__ = ["CLASSIFIERS", "NCM", "NCMTI", "Classifier", "FeCAM", "KernelRidge", "RanDumb", "RanPAC"]
