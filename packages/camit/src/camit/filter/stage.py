"""A stage is one function on a batch of photos, and the SQL that finds and stores its work."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from PIL import Image

from .._shared.vision.images import UnreadableImage, read_frame
from ..catalog import Box, Catalog
from ..settings import Settings

Job = list[Box]  # the boxes of one photo that a stage is given


class Unreadable(NamedTuple):
    """In place of a photo's result."""

    reason: str


@dataclass
class Stage(ABC):
    """`process` may run in another process: it loads its model there, and has no catalogue."""

    settings: Settings
    device: str = "auto"

    name: ClassVar[str]
    batch_size: ClassVar[int] = 8
    # SQL over boxes and photos: the kept boxes that it has yet to do.
    pending: ClassVar[str]
    # SQL that takes back its results, so that it runs afresh.
    undo: ClassVar[Sequence[str]]

    @property
    def made_with(self) -> dict[str, Any]:
        """The settings that its results depend on. Thresholds are not among them."""
        return {"model": getattr(self.settings, self.name).model}

    @property
    def cost(self) -> float:
        """An estimate for one box, in dollars."""
        return 0.0

    @abstractmethod
    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        """A result for each photo."""

    @abstractmethod
    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        """Store one photo's result."""

    def ran_with(self, catalog: Catalog) -> dict[str, Any] | None:
        """The settings of its stored results, if it has any."""
        return catalog.stage_settings(self.name)

    def jobs(self, catalog: Catalog) -> Iterator[Job]:
        return catalog.by_photo(f"boxes.dropped IS NULL AND ({self.pending})")

    def finish(self, catalog: Catalog) -> None:  # noqa: B027
        """What is left to do once every photo has its result."""

    def check(self, catalog: Catalog) -> None:  # noqa: B027
        """After each batch is stored: raise if the run should stop."""

    def open(self, job: Job) -> Image.Image:
        return read_frame(job[0].crop)

    def process(self, jobs: list[Job]) -> list[Any]:
        """Decode and compute. A photo that cannot be read gets an `Unreadable`."""

        def attempt(job: Job) -> Any:
            try:
                return self.open(job)
            except UnreadableImage as error:
                return Unreadable(error.reason)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            opened = list(pool.map(attempt, jobs))
        good = [i for i, photo in enumerate(opened) if not isinstance(photo, Unreadable)]
        results = self.compute([jobs[i] for i in good], [opened[i] for i in good]) if good else []
        for i, result in zip(good, results, strict=True):
            opened[i] = result
        return opened
