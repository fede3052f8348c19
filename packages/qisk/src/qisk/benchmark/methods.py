"""Every method of the benchmark by name. Each maker takes a seed."""

from collections.abc import Callable

from ..estimator import QISKEstimator
from ..paper import PaperQISK
from . import peers
from .protocols import Learner

Maker = Callable[[int], Learner]

METHODS: dict[str, Maker] = {
    "rbf-svm": lambda seed: peers.RbfSvm(),
    "fixed-kernel": lambda seed: peers.FixedKernel(),
    "arf": peers.arf,
    "hat": peers.hat,
    "srp": peers.srp,
    "logistic": peers.logistic,
    "boosting": lambda seed: peers.Boosting(seed=seed),
    "nearest": lambda seed: peers.NearestNeighbour(),
    "last-label": lambda seed: peers.LastLabel(),
    "qisk-paper": lambda seed: PaperQISK(seed=seed),
    "qisk-fast": lambda seed: QISKEstimator(preset="fast", random_state=seed),
    "qisk": lambda seed: QISKEstimator(random_state=seed),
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
