"""Which frames of one fixed camera are empty. People delete those, so it takes real evidence.

A frame that fits no class name is empty in two cases:

- The same picture came at another visit. No animal keeps so still for so long.
- It came again within its event, and another frame of that event shows the animal clearly. Then
  that frame keeps the detection, even if this one is wrong.

A frame is also empty if the user has said so of the same picture. Nothing here is fitted.

Shapes: N frames.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, uniform_filter
from scipy.special import expit

# Two frames are the same picture if no patch of their sketches differs by more than this. At 0.08,
# one project in four lost animals. Within an event an animal can keep still, so the bar is higher.
SAME_PIXELS, SAME_PIXELS_IN_EVENT = 0.06, 0.03
# Without photos, by the cosine distance of their embeddings. At 0.02, small animals are lost.
SAME_EMBEDDING = 0.015
# Frames are of different visits if they are so many seconds apart, or without times, so many rows.
VISIT_SECONDS, VISIT_ROWS = 600, 4
# In the unit of `Names.fits`: an empty frame is under the first, and half of those at the second
# are empty. A clear frame fits better than another by the third.
NO_FIT, EVEN_FIT, CLEARER = 3.5, 2.5, 1.7
# Only a frame's nearest few by embedding are compared by their pixels, and only if they are near.
_COMPARED, _NEAR = 4, 0.1
_SKETCH, _PATCH, _BLUR, _BLACK = (96, 64), 5, 4, 16


@dataclass(frozen=True)
class Frames:
    """One camera's frames.

    Attributes:
        x: Unit vectors of all views together, (N, width).
        fits: How well each fits its best class name, (N,); None without names.
        events: A number that the frames of a burst share.
        seconds: When each was taken; NaN where that is not known.
        photo: Reads the frame at a position; None for stored embeddings.
    """

    x: np.ndarray
    fits: np.ndarray | None
    events: np.ndarray
    seconds: np.ndarray
    photo: Callable[[int], Image.Image] | None = None


def sketch(photo: Image.Image) -> np.ndarray:
    """A small copy without the information bars, which a change of light leaves much as it is."""
    inside = 0, 0.07 * photo.height, photo.width, 0.92 * photo.height
    grey = photo.convert("L").resize(_SKETCH, Image.Resampling.BOX, inside)
    logs = np.log(np.asarray(grey, np.float32) + _BLACK)
    return logs - gaussian_filter(logs, _BLUR)


def difference(a: np.ndarray, b: np.ndarray) -> float:
    """The largest mean difference of two sketches in any patch, so that a small animal shows."""
    return float(uniform_filter(np.abs(a - b), _PATCH).max())


def presence(fits: np.ndarray) -> np.ndarray:
    """The probability (N,) of a subject in frames that are not known to be empty."""
    return expit(2 * (fits - EVEN_FIT))


class Backgrounds:
    """Compares the frames of one camera, and remembers what their pixels said."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self._sketch = cache(lambda i: sketch(frames.photo(i)))  # type: ignore[misc]
        self.evident = self._evident()

    def like_checked(self, is_empty: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
        """Which frames (N,) are the same picture as one that the user called empty.

        Args:
            is_empty: Which of these frames the user called so, (N,).
            elsewhere: Other such frames, like `Frames.x`. Their pixels are not at hand.
        """
        x = self.frames.x
        same = self._has_match(is_empty[None].repeat(len(x), 0), SAME_PIXELS)
        return same | (1 - x @ elsewhere.T < SAME_EMBEDDING).any(1)

    def _evident(self) -> np.ndarray:
        frames, rows = self.frames, np.arange(len(self.frames.x))
        together = frames.events[:, None] == frames.events
        if frames.photo:  # an animal in photos with no time may have kept still for any number
            apart = np.abs(frames.seconds[:, None] - frames.seconds) > VISIT_SECONDS
        else:
            apart = np.abs(rows[:, None] - rows) > VISIT_ROWS
        if frames.fits is None:
            return self._has_match(apart & ~together, SAME_PIXELS)
        faint = (frames.fits < NO_FIT)[:, None]
        empty = self._has_match(faint & apart & ~together, SAME_PIXELS)
        if frames.photo:
            has_clearer = (together & (frames.fits > frames.fits[:, None] + CLEARER)).any(1)
            others = faint & has_clearer[:, None] & together & (rows[:, None] != rows)
            empty |= self._has_match(others, SAME_PIXELS_IN_EVENT)
        return empty

    def _has_match(self, allowed: np.ndarray, most: float) -> np.ndarray:
        """Whether each frame (N,) is the same picture as one that it is `allowed` (N, N)."""
        x, found = self.frames.x, np.zeros(len(allowed), bool)
        columns = np.flatnonzero(allowed.any(0))
        distances = np.where(allowed[:, columns], 1 - x @ x[columns].T, np.inf)
        if not self.frames.photo:
            return distances.min(1, initial=np.inf) < SAME_EMBEDDING
        for i in np.flatnonzero((distances < _NEAR).any(1)).tolist():
            nearest = [j for j in distances[i].argsort()[:_COMPARED] if distances[i, j] < _NEAR]
            others = (self._sketch(int(j)) for j in columns[nearest])
            found[i] = any(difference(self._sketch(i), other) < most for other in others)
        return found
