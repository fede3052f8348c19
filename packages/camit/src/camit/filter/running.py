"""Runs a stage over what it has yet to do. Only this process writes the catalogue."""

import warnings
from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from .._shared.console import progress
from .._shared.errors import InputError, is_out_of_memory
from .._shared.state import uninterrupted
from .._shared.vision.embedder import batched
from ..catalog import Catalog
from ..judging import judge
from .stage import Job, Stage, Unreadable

_WARNED = 10


def begin(catalog: Catalog, stage: Stage, *, redo: bool = False) -> None:
    """Make sure that the stage's results will all come from one model."""
    before, now = stage.ran_with(catalog), stage.made_with
    if before is not None and before != now and not redo:
        key = next(key for key in now if now[key] != before.get(key))
        raise InputError(
            f"The stage {stage.name} ran with {key} = {before.get(key)!r}. Set that again, or add "
            "--redo to its command to run it afresh."
        )
    for statement in stage.undo if redo else ():
        catalog.execute(statement)
    # Tried again each time: the file may be back, or its disk mounted.
    failed = catalog.execute(
        "UPDATE photos SET failed_at = NULL, failure = NULL WHERE failed_at = ? RETURNING id",
        [stage.name],
    ).fetchall()
    judge(catalog.database, catalog.settings, None if redo else [key for (key,) in failed])


def run_stage(
    catalog: Catalog, stage: Stage, *, ray: str | None = None, redo: bool = False
) -> None:
    """Each batch is committed as it comes, so a kill loses only the one in hand."""
    try:
        begin(catalog, stage, redo=redo)
        if not redo:  # old results go only with the first new ones, in case the model does not load
            catalog.database.commit()
        total = catalog.one(
            "SELECT count(DISTINCT photo) FROM boxes JOIN photos ON photos.id = photo "
            f"WHERE boxes.dropped IS NULL AND ({stage.pending})"
        )
        batches = batched(stage.jobs(catalog), stage.batch_size)
        if ray and total:
            from .cluster import process_on_ray

            results = process_on_ray(stage, batches, ray)
        else:
            results = ((batch, stage.process(batch)) for batch in batches)
        if total:
            with closing(results):
                _store(catalog, stage, results, total)
        stage.finish(catalog)
        catalog.begin_stage(stage.name, stage.made_with)
        catalog.commit(stage.name)
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise InputError(
                f"Memory ran out in {stage.name}. Set a smaller model, or --device cpu."
            ) from None
        raise


def _store(
    catalog: Catalog, stage: Stage, results: Iterator[tuple[list[Job], list[Any]]], total: int
) -> None:
    unreadable = 0
    with progress(stage.name, total) as advance:
        while True:
            # Ctrl-C waits for replies that are being paid for.
            with uninterrupted() if stage.cost else nullcontext():
                batch, found = next(results, ([], []))
                if not batch:
                    return
                failed = _store_batch(catalog, stage, batch, found)
            for path, reason in failed[: max(_WARNED - unreadable, 0)]:
                warnings.warn(f"Cannot read {path}: {reason}. Skipped.", stacklevel=2)
            unreadable += len(failed)
            advance(len(batch))
            stage.check(catalog)


def _store_batch(
    catalog: Catalog, stage: Stage, batch: list[Job], found: list[Any]
) -> list[tuple[Path, str]]:
    failed = []
    for job, result in zip(batch, found, strict=True):
        if isinstance(result, Unreadable):
            failed.append((job[0].crop.path, result.reason))
            row = stage.name, result.reason, job[0].photo
            catalog.execute("UPDATE photos SET failed_at = ?, failure = ? WHERE id = ?", row)
        else:
            stage.record(catalog, job, result)
    judge(catalog.database, catalog.settings, [job[0].photo for job in batch])
    catalog.begin_stage(stage.name, stage.made_with)
    catalog.commit(stage.name)
    return failed
