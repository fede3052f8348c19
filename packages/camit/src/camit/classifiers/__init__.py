"""Classifiers that learn from frozen embeddings, one year at a time."""

from .base import Classifier
from .ncm import NCM, NCMTI

CLASSIFIERS: dict[str, type[Classifier]] = {"ncm": NCM, "ncm-ti": NCMTI}

__all__ = ["CLASSIFIERS", "NCM", "NCMTI", "Classifier"]
