"""Classify tabular streams under concept drift, with quantum-inspired kernels."""

import lazy_loader

from ._shared.aliases import install_aliases

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

install_aliases(__name__, {"kernels": "paper.kernels", "windowed": "paper.windowed"})
