"""Tells without labels whether photos still look like those that calibrated a model."""

from typing import TypedDict

from .._shared.stats import t_interval, wilson_interval
from ..naming.names import NEW
from .answers import Prediction
from .calibration import FALSE_NEW, Calibration

# Photos of one object come together, so both figures stray further than their intervals say.
MOST_NEW = 2 * FALSE_NEW
MOST_CONFIDENCE_LOST = 0.05
_LEAST_PHOTOS = 10


class Health(TypedDict):
    """Some photos beside the held-out ones, whose figures are the ``usual`` ones.

    Attributes:
        unfamiliar: The share of the photos that are called new.
        warning: What has clearly moved; None if nothing has.
    """

    photos: int
    unfamiliar: float
    usual_unfamiliar: float
    confidence: float
    usual_confidence: float
    warning: str | None


def health(calibration: Calibration, answers: list[Prediction]) -> Health:
    photos = len(answers)
    unfamiliar, least_unfamiliar, _ = wilson_interval(
        sum(one.label == NEW for one in answers), photos
    )
    # The held-out photos tell nothing of the confidence in a class that has no photo.
    mean, _, _, highest = t_interval([one.confidence for one in answers if one.year])
    usual = float(calibration.probabilities(calibration.trials.best).max(1).mean())

    signs = []
    if least_unfamiliar > MOST_NEW:
        signs.append(f"{unfamiliar:.0%} look new, where {FALSE_NEW:.0%} is usual")
    if highest < usual - MOST_CONFIDENCE_LOST:
        signs.append(f"the mean confidence is {mean:.0%}, where {usual:.0%} is usual")
    warning = None
    if signs and photos >= _LEAST_PHOTOS:
        warning = (
            f"The model may have aged. Of these {photos:,} photos, {', and '.join(signs)}. "
            "Label some of them, and run `camit update`."
        )
    return Health(
        photos=photos,
        unfamiliar=unfamiliar,
        usual_unfamiliar=FALSE_NEW,
        confidence=mean,
        usual_confidence=usual,
        warning=warning,
    )
