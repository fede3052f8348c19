from . import metrics as metrics
from ._shared.errors import InputError as InputError
from .benchmark.runner import compare as compare
from .benchmark.setup import Setup as Setup
from .classifier import QISKClassifier as QISKClassifier
from .estimator import QISKEstimator as QISKEstimator
from .paper import PaperQISK as PaperQISK
