"""Turns frames into rows: one row for each subject, however many frames show it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..maths import group_sums, unit
from .constants import SETTINGS, Weights
from .events import Frames, find_originals, find_subjects
from .labels import UNLABELLED
from .maths import joined, softmax
from .names import Names
from .space import CHUNK, Space, whitener


class Subjects(NamedTuple):
    """The mean of each subject's frames (N, width), and its label (N,)."""

    x: np.ndarray
    labels: np.ndarray


class Pooling:
    """Holds the frames so far, and the row of each.

    Args:
        x: The frames that the whitening is fitted to. `add` has yet to take them in.

    Attributes:
        row_of: For each frame, its row.
        is_scene: For each row, whether it seems to show a place with no subject in it.
        purity: The share of pairs in a usual event that show one subject, once there is an event.
    """

    def __init__(
        self,
        x: np.ndarray,
        space: Space,
        classes: int,
        names: Names | None,
        weights: Weights,
    ) -> None:
        self.space = space
        self.classes = classes
        self.names = names
        self.weights = weights["events"]
        points = space.project(x)
        self.whitener = whitener(points.T @ points, len(x))
        self.row_of = np.zeros(0, int)
        self.frames = Frames(x[:0], points[:0], self.row_of, self.row_of)
        self.rows = 0
        self.is_scene = np.zeros(0, bool)
        self.purity: float | None = None

    def add(self, x: np.ndarray, labels: np.ndarray, events: np.ndarray) -> Subjects:
        """Take in frames, and return the subjects that are new.

        A near copy of an earlier frame joins that frame's row. A frame that goes on with an earlier
        event makes a new row together with the earlier frames of its subject.
        """
        start = len(self.row_of)
        white = unit(self.space.project(x) @ self.whitener)
        self.frames = frames = joined(self.frames, Frames(x, white, labels, events))
        originals = np.r_[np.arange(start), find_originals(frames, start)]
        labels = frames.labels.copy()
        is_labelled = labels != UNLABELLED
        labels[originals[is_labelled]] = labels[is_labelled]
        fresh = np.unique(originals[originals >= start])

        subject_of = self._subjects(frames._replace(labels=labels), start, fresh)[originals]
        subjects = np.unique(subject_of[fresh])
        members = np.flatnonzero(np.isin(subject_of, subjects))
        row = np.searchsorted(subjects, subject_of[members])
        self.row_of = np.r_[self.row_of, np.zeros(len(x), int)][originals]
        self.row_of[members] = self.rows + row
        self.rows += len(subjects)

        # A dark or blurred frame fits no name well, so the clear frames of its event decide.
        shown = frames.x[members]
        weights = np.ones(len(row))
        if self.names and len(row) > len(subjects):
            weights = np.exp(self.names.fits(shown).clip(-20, 20))
        weights = weights / np.bincount(row, weights)[row]
        row_labels = np.full(len(subjects), UNLABELLED)
        told = labels[members] != UNLABELLED
        row_labels[row[told]] = labels[members][told]
        pooled = group_sums(shown, row, len(subjects), weights)
        self.is_scene = np.r_[self.is_scene, self._scenes(pooled, frames.events[subjects])]
        return Subjects(pooled, row_labels)

    def _scenes(self, x: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Which rows (N,) fit no name, and come again and again, as a camera's empty frames do."""
        found, frames = np.zeros(len(x), bool), self.frames
        is_faint = self.names.fits(x) < SETTINGS.scene_fit if self.names else found
        faint = np.flatnonzero(is_faint)
        for start in range(0, len(faint), CHUNK):
            rows = faint[start : start + CHUNK]
            cosines = unit(x[rows]) @ frames.x.T / np.linalg.norm(frames.x[0])
            repeats = (cosines > SETTINGS.copy_raw) & (events[rows, None] != frames.events)
            found[rows] = repeats.sum(1) >= SETTINGS.scene_repeats
        return found

    def _subjects(self, frames: Frames, start: int, fresh: np.ndarray) -> np.ndarray:
        """For each frame, the first frame of its subject, as far as the `fresh` ones concern it."""
        earlier = np.flatnonzero(np.isin(frames.events[:start], frames.events[fresh]))
        chosen = np.r_[earlier, fresh]
        subject_of = np.arange(len(frames.x))
        if len(np.unique(frames.events[chosen])) < len(chosen):
            some = frames.take(chosen)
            firsts, self.purity = find_subjects(some, self.guess(some), self.weights, self.purity)
            subject_of[chosen] = chosen[firsts]
        return subject_of

    def guess(self, some: Frames) -> np.ndarray:
        """First class probabilities (N, C) of single frames."""
        if self.names:
            # A frame that fits no name has no opinion, and so disagrees with no other frame.
            is_clear = expit(self.names.fits(some.x) - SETTINGS.clear_fit)[:, None]
            return is_clear * self.names.guess(some.x) + (1 - is_clear) / self.classes
        shown = self.frames.labels >= 0
        sums = group_sums(self.frames.white[shown], self.frames.labels[shown], self.classes)
        return softmax(SETTINGS.example_sharpness * some.white @ unit(sums).T)
