"""``camit status``: what each stage keeps and drops."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from .._shared.console import duration
from .._shared.results import ResultTable
from ..catalog import Catalog, open_catalog
from ..listing import Listing
from .samples import draw_samples

_OF_PHOTOS = ("import", "download", "dedupe")
_OF_BOXES = ("detect", "content", "faces", "occlusion", "review")
# Under a stage's name, what it has yet to do.
_COUNTS = {
    "photos": {
        "download": "fetch IN ('wanted', 'retry')",
        "dedupe": "dropped IS NULL AND NOT EXISTS (SELECT 1 FROM signatures INDEXED BY embedded "
        "WHERE photo = id AND embedding IS NOT NULL)",
    },
    "boxes WHERE dropped IS NULL": {
        "detect": "x1 IS NULL",
        "content": "content IS NULL",
        "faces": "photo IN (SELECT id FROM photos WHERE faces IS NULL)",
        "occlusion": "occlusion IS NULL",
        "labelled": "label IS NOT NULL",
        "train": "split = 'train'",
        "test": "split = 'test'",
    },
}


def status(dataset: str | Path) -> Listing:
    """What each stage that has run keeps, drops and has yet to do."""
    with open_catalog(Path(dataset)) as catalog:
        catalog.execute("BEGIN")  # one view, though a build may be writing
        counts = _count(catalog)
        results = _funnel(catalog, counts)
        labelled, train, test = (counts[key] for key in ("labelled", "train", "test"))
        ran = {r["stage"] for r in results}
        left = [
            stage
            for stage in catalog.settings.stages
            if stage in _OF_BOXES + _OF_PHOTOS and stage not in ran
        ]
    rows = [
        [
            r["stage"],
            r["unit"],
            *(f"{r[key]:,}" for key in ("kept", "dropped", "waiting")),
            duration(r["seconds"]) if r["seconds"] else "",
        ]
        for r in results
    ]
    note = f"{labelled:,} kept boxes are labelled: {train:,} for training and {test:,} for testing."
    note += f" Not run yet: {', '.join(left)}." * bool(left)
    tables = [
        ResultTable(
            "Funnel",
            ["Stage", "Of", "Kept", "Dropped", "Still to do", "Time"],
            rows,
            note,
            labels=2,
        )
    ]
    if reasons := [[r["stage"], why, f"{n:,}"] for r in results for why, n in r["reasons"].items()]:
        tables.append(
            ResultTable("Reasons", ["Stage", "Reason", "Dropped"], reasons[:40], labels=2)
        )
    more = {"labelled": labelled, "train": train, "test": test}
    return Listing(
        tables, {"dataset": dataset}, results, more, partial(draw_samples, Path(dataset), results)
    )


def _count(catalog: Catalog) -> dict[str, int]:
    """In one pass over each table."""
    counts: dict[str, int] = {}
    for source, tests in _COUNTS.items():
        columns = ", ".join(f"count(*) FILTER (WHERE {test})" for test in tests.values())
        counts.update(
            zip(tests, catalog.execute(f"SELECT {columns} FROM {source}").fetchone(), strict=True)
        )
    return counts


def _funnel(catalog: Catalog, counts: dict[str, int]) -> list[dict[str, Any]]:
    seconds = dict(catalog.execute("SELECT name, seconds FROM stages"))
    seconds["import"] = seconds.get("import", 0) + seconds.get("collect", 0)
    results = []
    for unit, stages in (("photos", _OF_PHOTOS), ("boxes", _OF_BOXES)):
        reasons: dict[str, Counter[str]] = {stage: Counter() for stage in _OF_PHOTOS + _OF_BOXES}
        for stage, reason, n in catalog.execute(
            f"SELECT dropped, reason, count(*) FROM {unit} WHERE dropped IS NOT NULL GROUP BY 1, 2"
        ):
            reasons.get(stage, reasons["review"])[reason] += n
        kept = catalog.one(f"SELECT count(*) FROM {unit}")
        kept -= sum(reasons[stage].total() for stage in _OF_PHOTOS) if unit == "boxes" else 0
        for stage in stages:
            kept -= (dropped := reasons[stage].total())
            if dropped or stage in seconds:
                results.append(
                    {
                        "stage": stage,
                        "unit": unit,
                        "kept": kept,
                        "dropped": dropped,
                        "waiting": counts.get(stage, 0),
                        "seconds": seconds.get(stage, 0),
                        "reasons": dict(reasons[stage].most_common()),
                        "settings": catalog.stage_settings(stage),
                    }
                )
    return results
