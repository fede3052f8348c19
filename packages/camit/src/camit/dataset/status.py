"""``camit status``: what each stage keeps and drops."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, TypedDict

from .._shared.console import duration
from .._shared.results import ResultTable
from ..listing import Listing
from .boxes import FOR_TESTING, JOINED, KEPT, LABELLED
from .catalog import Catalog
from .rules import Table
from .verdicts import disputes

_SHOWN_REASONS = 40
_TERMS = {"boxes": "A box is one object in a photo, or the whole photo before detection."}
_TO_DOWNLOAD = "fetch IN ('wanted', 'retry')"
_TOTALS = {"labelled": LABELLED, "train": "split = 'train'", "test": FOR_TESTING}


class StageCount(TypedDict):
    """One step of the funnel.

    Attributes:
        stage: Named as its command.
        unit: What is counted, ``photos`` or ``boxes``.
        kept: How many are left after it.
        dropped: How many it drops. `reasons` says why.
        waiting: How many it has yet to look at.
        seconds: Its time over all runs.
        settings: What its results were made with.
    """

    stage: str
    unit: str
    kept: int
    dropped: int
    waiting: int
    seconds: float
    reasons: dict[str, int]
    settings: dict[str, Any] | None


def status(catalog: Catalog) -> Listing[StageCount]:
    """What each stage that has run keeps, drops and has yet to do."""
    catalog.execute("BEGIN")  # one view, though a build may be writing
    counts = _count(catalog)
    results = _funnel(catalog, counts)
    totals = {name: counts[name] for name in _TOTALS}

    note = (
        f"{totals['labelled']:,} kept boxes are labelled: "
        f"{totals['train']:,} for training and {totals['test']:,} for testing."
    )
    if counts["suggested"]:
        note += f" {counts['suggested']:,} more have only a suggestion."
    if disputed := len(disputes(catalog)):
        note += f" Disputed: {disputed:,}. Settle them in `camit review`."
    not_run = {stage.name for stage in catalog.plan.stages if stage.unit}
    not_run -= {result["stage"] for result in results}
    if left := [name for name in catalog.settings.stages if name in not_run]:
        note += f" Not run yet: {', '.join(left)}."
    summary = f"{counts['kept']:,} boxes are kept, and {totals['labelled']:,} of them are labelled."
    config = {"dataset": catalog.folder}
    return Listing(_tables(results, note), config, results, totals, summary=summary, terms=_TERMS)


def _tables(results: list[StageCount], note: str) -> list[ResultTable]:
    rows = [
        [
            result["stage"],
            result["unit"],
            f"{result['kept']:,}",
            f"{result['dropped']:,}",
            f"{result['waiting']:,}",
            duration(result["seconds"]) if result["seconds"] else "",
        ]
        for result in results
    ]
    columns = ["Stage", "Of", "Kept", "Dropped", "Still to do", "Time"]
    tables = [ResultTable("Funnel", columns, rows, note, labels=2)]
    reasons = [
        [result["stage"], reason, f"{count:,}"]
        for result in results
        for reason, count in result["reasons"].items()
    ]
    if reasons:
        columns = ["Stage", "Reason", "Dropped"]
        tables.append(ResultTable("Reasons", columns, reasons[:_SHOWN_REASONS], labels=2))
    return tables


def _count(catalog: Catalog) -> dict[str, int]:
    """The totals, and under each stage's name what it has yet to do. One pass over each table."""
    of_photos = {"download": _TO_DOWNLOAD}
    of_boxes = {**_TOTALS, "kept": "1"}
    of_boxes["suggested"] = "label IS NULL AND boxes.id IN (SELECT box FROM suggestions)"
    for stage in catalog.plan.stages:
        if stage.unit == "photos":
            of_photos[stage.name] = f"dropped IS NULL AND {stage.unmeasured()}"
        elif stage.unit:
            of_boxes[stage.name] = stage.unmeasured()
    return {
        **_count_each(catalog, "photos", of_photos),
        **_count_each(catalog, f"{JOINED} WHERE {KEPT}", of_boxes),
    }


def _count_each(catalog: Catalog, source: str, tests: Mapping[str, str]) -> dict[str, int]:
    columns = ", ".join(f"count(*) FILTER (WHERE {test})" for test in tests.values())
    counts = catalog.execute(f"SELECT {columns} FROM {source}").fetchone()
    return dict(zip(tests, counts, strict=True))


def _funnel(catalog: Catalog, waiting: Mapping[str, int]) -> list[StageCount]:
    seconds = dict(catalog.execute("SELECT name, seconds FROM stages"))
    seconds["import"] = seconds.get("import", 0) + seconds.get("collect", 0)
    stages = catalog.plan.stages
    steps: dict[Table, list[str]] = {
        "photos": ["import", "download", *(s.name for s in stages if s.unit == "photos")],
        "boxes": [*(s.name for s in stages if s.unit == "boxes"), "review"],
    }
    results = []
    for unit, names in steps.items():
        reasons = _reasons(catalog, unit, [*steps["photos"], *steps["boxes"]])
        kept = catalog.one(f"SELECT count(*) FROM {unit}")
        if unit == "boxes":  # those of dropped photos never reach these stages
            kept -= sum(reasons[name].total() for name in steps["photos"])
        for name in names:
            dropped = reasons[name].total()
            kept -= dropped
            if dropped or name in seconds:
                results.append(
                    StageCount(
                        stage=name,
                        unit=unit,
                        kept=kept,
                        dropped=dropped,
                        waiting=waiting.get(name, 0),
                        seconds=seconds.get(name, 0),
                        reasons=dict(reasons[name].most_common()),
                        settings=catalog.stage_settings(name),
                    )
                )
    return results


def _reasons(catalog: Catalog, table: Table, steps: list[str]) -> dict[str, Counter[str]]:
    """For each step, how many it drops for each reason. What a teacher cannot read comes last."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for stage, reason, count in catalog.execute(
        f"SELECT dropped, reason, count(*) FROM {table} WHERE dropped IS NOT NULL GROUP BY 1, 2"
    ):
        found[stage if stage in steps else steps[-1]][reason] += count
    return found
