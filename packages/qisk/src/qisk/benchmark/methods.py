"""Every method of the benchmark by name. Each maker takes a seed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..alerts.notices import Drift
from ..core.heads import NUMBER_OR_CODE
from ..paper import PaperQISK
from ..served.rows import probabilities
from ..stream import Stream
from . import peers
from .protocols import Learner

Maker = Callable[[int], Learner]


class Qisk:
    """Our model with no checks of each call's input, as the peers have none."""

    answers_unfitted = True

    def __init__(self, seed: int, preset: str = "default") -> None:
        self.model = Stream(preset=preset, seed=seed)
        self.roles: Sequence[int] = ()

    @property
    def classes_(self) -> list[Any]:
        return self.model.classes.names

    @property
    def drifts_(self) -> list[Drift]:
        return self.model.drifts

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self._sized_for(X).label(y.tolist(), None, np.array(X, float, order="C"))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        rows = self._sized_for(X).serve(np.array(X, float, order="C"))
        return probabilities(rows, len(self.classes_))

    def _sized_for(self, X: np.ndarray) -> Stream:
        if not self.model.features.listed:
            for j, role in enumerate(self.roles or [NUMBER_OR_CODE] * X.shape[1]):
                self.model.features.place(j, "", role)
        return self.model


METHODS: dict[str, Maker] = {
    "rbf-svm": lambda seed: peers.RbfSvm(),
    "fixed-kernel": lambda seed: peers.FixedKernel(),
    "arf": peers.arf,
    "hat": peers.hat,
    "srp": peers.srp,
    "logistic": peers.logistic,
    "one-hot-logistic": lambda seed: peers.OneHotLogistic(history=20_000),
    "boosting": lambda seed: peers.Boosting(seed=seed),
    "extra-trees": lambda seed: peers.ExtraTrees(seed=seed),
    "nearest": lambda seed: peers.NearestNeighbour(),
    "last-label": lambda seed: peers.LastLabel(),
    "qisk-paper": lambda seed: PaperQISK(seed=seed),
    "qisk-fast": lambda seed: Qisk(seed, "fast"),
    "qisk": Qisk,
}
DEFAULT_METHODS = ("rbf-svm", "fixed-kernel", "arf", "hat", "qisk-paper", "qisk")

# The paper's section 3.1, then the parts that it names but does not ablate.
ABLATIONS: dict[str, Maker] = {
    "no DRO-Lite": lambda seed: PaperQISK(seed=seed, reweight=False),
    "fixed φ": lambda seed: PaperQISK(seed=seed, spsa_steps=0),
    "trainable RBF": lambda seed: PaperQISK(seed=seed, kernels=("rbf",)),
    "8 anchors": lambda seed: PaperQISK(seed=seed, n_anchors=8),
    "32 anchors": lambda seed: PaperQISK(seed=seed, n_anchors=32),
    "Y kernel alone": lambda seed: PaperQISK(seed=seed, kernels=("y",)),
    "no drift vote": lambda seed: PaperQISK(seed=seed, detect_drift=False),
    "no buffer": lambda seed: PaperQISK(seed=seed, buffer=0),
    "qisk-paper": METHODS["qisk-paper"],
}
