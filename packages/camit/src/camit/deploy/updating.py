"""The files and tables behind ``camit fit`` and ``camit update``."""

import filecmp
import math
import shutil
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from .._shared.console import say
from .._shared.results import ResultTable, percent
from .._shared.state import atomic_write
from .._shared.vision.images import thumbnail
from ..listing import ACCURACY_RULE, Listing, with_interval
from .learner import Suspect, YearScore
from .model import HarmfulUpdate, Model

if TYPE_CHECKING:
    from .._shared.report import Report

_IN_THE_TERMINAL = 10
_PICTURES = 48


def learn(
    model: Model,
    source: Path,
    path: Path,
    classes: Path | None = None,
    *,
    force: bool = False,
    dry_run: bool = False,
) -> Listing[YearScore]:
    """Learn what is new in the source, and save. A model that is at `path` is kept beside it.

    A refused update saves nothing, and gives its reason under ``refused`` in the listing's `more`.
    """
    last = str(model.years[-1]) if model.years else "old"
    detect, known = model.detect, set(model.classifier.classes_)
    refused = None
    try:
        results = model.update(source, classes=classes, force=force)
        summary = _what_was_learned(results, known, model.classifier.classes_, dry_run=dry_run)
    except HarmfulUpdate as error:
        results, refused = error.scores, str(error)
        summary = "The update is refused. This is what it would do."
    if dry_run:
        summary = f"This is a dry run, so nothing is saved. {summary}"
    elif not refused and (results or classes or model.detect != detect):
        if path.exists():
            _keep_a_copy(path, last)
        model.save(path)
        say(f"Model: {path}")

    tables = [_by_year(results, summary)]
    if model.suspects:
        tables.append(_suspects(model.suspects))
    config = {
        "source": source,
        "model": path,
        "classes": classes,
        "budget": model.classifier.budget,
        "seed": model.classifier.seed,
        "force": force,
        "dry_run": dry_run,
    }
    more = {"refused": refused, "suspects": model.suspects}
    return Listing(
        tables, config, results, more, partial(_draw, model.suspects), refused or summary
    )


def _by_year(results: list[YearScore], summary: str) -> ResultTable:
    rows = [
        [
            f"{r['year']}{'' if r['unseen'] or not r['held_out'] else ' *'}",
            with_interval(r["before"], *r["intervals"][0]),
            with_interval(r["after"], *r["intervals"][1]),
            *(f"{n:,}" for n in (r["held_out"], r["learned"], r["corrected"])),
        ]
        for r in results
    ]
    note = summary
    if results:
        note += f" Accuracy is in %, with its 95% interval, on held-out photos. {ACCURACY_RULE}"
    if any(r["held_out"] and not r["unseen"] for r in results):
        note += (
            " * An earlier run learned these, so each is scored as if it had been left out. "
            "Their groups are not kept, so these intervals are too narrow."
        )
    columns = ["Year", "Before", "After", "Held out", "Added", "Corrected"]
    return ResultTable("Accuracy by year", columns, rows, note)


def _suspects(suspects: list[Suspect]) -> ResultTable:
    rows = [[one["item"], one["label"], one["likely"]] for one in suspects]
    note = f"{len(rows):,} in all, the likeliest first."
    brief = range(min(len(rows), _IN_THE_TERMINAL))
    return ResultTable("Likely bad labels", ["Item", "Label", "Looks like"], rows, note, 3, brief)


def _draw(suspects: list[Suspect], report: "Report") -> None:
    from .._shared.report import Picture

    pictures = [
        Picture(
            thumbnail(one["item"]),
            f"{one['label']}, looks like {one['likely']}",
            Path(one["item"]).name,
        )
        for one in suspects[:_PICTURES]
        if one["box"] is not None
    ]
    if pictures:
        report.gallery("Their photos", pictures, "The likeliest bad labels first.")


def _what_was_learned(
    results: list[YearScore], before: set[str], classes: list[str], *, dry_run: bool
) -> str:
    if not results:
        return "The model has learned all of these photos already, with these labels."
    learned = sum(r["learned"] for r in results)
    corrected = sum(r["corrected"] for r in results)
    learns, has = ("would learn", "have") if dry_run else ("learned", "has")
    text = f"The model {learns} {learned:,} photos and {corrected:,} corrections"
    text += f", and {has} photos of {len(classes):,} classes."
    if before and (added := [name for name in classes if name not in before]):
        text += f" New classes: {', '.join(added)}."
    unseen = [r for r in results if r["unseen"] and not math.isnan(r["after"])]
    if held := sum(r["held_out"] for r in unseen):
        right = sum(r["after"] * r["held_out"] for r in unseen) / held
        text += f" With that, it is right on {percent(right)}% of {held:,} held-out photos."
    return text


def _keep_a_copy(path: Path, last_year: str) -> None:
    tags = (last_year if i == 1 else f"{last_year}-{i}" for i in count(1))
    names = (path.with_name(f"{path.stem}.{tag}{path.suffix}") for tag in tags)
    # A run that was killed before it saved has made this copy already.
    earlier = next(name for name in names if not name.exists() or filecmp.cmp(name, path, False))
    with path.open("rb") as old, atomic_write(earlier) as copy:
        shutil.copyfileobj(old, copy)
    say(f"The earlier model is kept as {earlier}.")
