"""A stage that runs photo by photo. Only this process writes the catalogue."""

import os
import warnings
from abc import abstractmethod
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any, ClassVar

from PIL import Image

from .._shared.console import progress
from .._shared.errors import InputError, argument, is_out_of_memory
from .._shared.state import uninterrupted
from .._shared.vision.embedder import batched
from .._shared.vision.images import UnreadableImage, read_frame
from ..dataset.boxes import KEPT, by_photo, count_photos
from ..dataset.catalog import Catalog
from ..dataset.rules import Table, judge
from .cluster import process_on_ray
from .stage import Stage
from .work import Job, Unreadable

_MOST_WARNINGS = 10
Batches = Generator[tuple[list[Job], list[Any]], None, None]


class PhotoStage(Stage):
    """A stage that is one function on a batch of photos. Write `compute`; the rest has defaults.

    `compute` may run in another process. It loads its model there, and has no catalogue.
    """

    unit: ClassVar[Table | None] = "boxes"
    by_default = True
    by_photo = True
    batch_size: ClassVar[int] = 8

    @abstractmethod
    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        """A result for each photo, as numbers, text, bytes, lists and dicts: what Arrow holds."""

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        """Store one photo's result: by default, a value of the first column for each box."""
        column = next(iter(self.columns)).removeprefix("boxes.")
        values = zip(result, (box.id for box in job), strict=True)
        catalog.execute_many(f"UPDATE boxes SET {column} = ? WHERE id = ?", values)

    def undo(self, catalog: Catalog) -> None:
        """Take back its results, so that it runs afresh."""
        for table, name in (column.split(".") for column in self.columns):
            catalog.execute(f"UPDATE {table} SET {name} = NULL WHERE {name} IS NOT NULL")

    @property
    def pending(self) -> str:
        """The SQL condition for the boxes that it has yet to do."""
        return f"{KEPT} AND {self.unmeasured()}"

    @property
    def made_with(self) -> dict[str, Any]:
        """The settings that its results depend on. Thresholds are not among them."""
        return getattr(self.settings, self.name).model_dump(include={"model"})

    @property
    def cost(self) -> float:
        """An estimate for one box, in dollars."""
        return 0.0

    def ran_with(self, catalog: Catalog) -> dict[str, Any] | None:
        """The settings of its stored results, if it has any."""
        return catalog.stage_settings(self.name)

    def jobs(self, catalog: Catalog) -> Iterator[Job]:
        return by_photo(catalog, self.pending)

    def open(self, job: Job) -> Image.Image:
        return read_frame(job[0].crop)

    def check(self, catalog: Catalog) -> None:
        """After each batch is stored: raise if the run should stop."""

    def finish(self, catalog: Catalog) -> None:
        """What is left to do once every photo has its result."""

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> None:
        """Each batch is committed as it comes, so a kill loses only the one in hand."""
        try:
            self.begin(catalog, redo=redo)
            # On a redo the old results go with the first new ones, in case the model does not load.
            if not redo:
                catalog.commit(self.name)
            if total := count_photos(catalog, self.pending):
                with closing(self._results(catalog, ray)) as results:
                    self._store_all(catalog, results, total)
            self.finish(catalog)
            self.commit(catalog)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"Memory ran out in {self.name}. Set a smaller model, or {argument('device')} cpu."
            ) from None

    def begin(self, catalog: Catalog, *, redo: bool) -> None:
        """Make sure that the results will all come from one model."""
        before, now = self.ran_with(catalog), self.made_with
        if redo:
            self.undo(catalog)
        elif before is not None and before != now:
            key = next(key for key in now if now[key] != before.get(key))
            raise InputError(
                f"The stage {self.name} ran with {key} = {before.get(key)!r}. Set that again, "
                f"or run the stage afresh with {argument('redo')}."
            )
        # Tried again each time: the file may be back, or its disk mounted.
        failed = catalog.execute(
            "UPDATE photos SET failed_at = NULL, failure = NULL WHERE failed_at = ? RETURNING id",
            [self.name],
        ).fetchall()
        judge(catalog, None if redo else [photo for (photo,) in failed])

    def commit(self, catalog: Catalog) -> None:
        catalog.begin_stage(self.name, self.made_with)
        catalog.commit(self.name)

    def process(self, jobs: list[Job]) -> list[Any]:
        """Decode and compute. A photo that cannot be read gets an `Unreadable`."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results: list[Any] = list(pool.map(self._try_to_open, jobs))
        readable = [i for i, photo in enumerate(results) if not isinstance(photo, Unreadable)]
        if readable:
            computed = self.compute([jobs[i] for i in readable], [results[i] for i in readable])
            for i, result in zip(readable, computed, strict=True):
                results[i] = result
        return results

    def _try_to_open(self, job: Job) -> Image.Image | Unreadable:
        try:
            return self.open(job)
        except UnreadableImage as error:
            return Unreadable(error.reason)

    def _results(self, catalog: Catalog, ray: str | None) -> Batches:
        jobs = self.jobs(catalog)
        if ray:
            without_its_model = replace(self)
            return process_on_ray(without_its_model, jobs, ray)
        return ((batch, self.process(batch)) for batch in batched(jobs, self.batch_size))

    def _store_all(self, catalog: Catalog, results: Batches, total: int) -> None:
        warned = 0
        with progress(self.name, total) as advance:
            while True:
                # Ctrl-C waits for replies that are being paid for.
                with uninterrupted() if self.cost else nullcontext():
                    batch, found = next(results, ([], []))
                    if not batch:
                        return
                    problems = self._store(catalog, batch, found)
                for problem in problems[: max(_MOST_WARNINGS - warned, 0)]:
                    warnings.warn(f"{problem} Skipped.", stacklevel=2)
                warned += len(problems)
                advance(len(batch))
                self.check(catalog)

    def _store(self, catalog: Catalog, batch: list[Job], found: list[Any]) -> list[str]:
        """Commit one batch. Returns a line for each photo that could not be read."""
        problems = []
        for job, result in zip(batch, found, strict=True):
            if isinstance(result, Unreadable):
                catalog.execute(
                    "UPDATE photos SET failed_at = ?, failure = ? WHERE id = ?",
                    (self.name, result.reason, job[0].photo),
                )
                problems.append(f"Cannot read {job[0].crop.path}: {result.reason}.")
            else:
                self.record(catalog, job, result)
        judge(catalog, [job[0].photo for job in batch])
        self.commit(catalog)
        return problems
