"""The settings of a benchmark run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .protocols import WINDOW


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What to run on. The fields are the options of ``qisk bench``.

    Args:
        streams: Names of generators, or tables on disk.
        seeds: Each method runs with the seeds from 0 to one below this.
        label_batch: Test then train, with labels after so many rows. None is the paper's protocol.
        window: Rows in each of the windows that are scored.
        rows: The length of generated streams (3,000 by default), and the most read from a file.
        target: The label's column in files, if it is not found by name or as the last.
        jobs: Worker processes; by default one for each core, or what joblib is configured to use.

    >>> Setup(streams=["reversal"], label_batch=200).seeds
    10
    """

    streams: Sequence[str | Path] = ("sea", "hyperplane")
    seeds: int = 10
    label_batch: int | None = None
    window: int = WINDOW
    rows: int | None = None
    target: str | None = None
    jobs: int = -1
