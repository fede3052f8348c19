"""``camit status``: the funnel, and for the report, what lies on either side of each threshold."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._shared.console import duration
from .._shared.results import ResultTable
from .._shared.vision.images import UnreadableImage, thumbnail
from ..catalog import Box, Catalog, open_catalog
from ..listing import Listing
from ..pixels import open_box

if TYPE_CHECKING:
    from .._shared.report import Picture, Report

_OF_PHOTOS = ("import", "download", "dedupe")
_OF_BOXES = ("detect", "content", "faces", "occlusion", "review")
_SAMPLES = 8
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
        tables, {"dataset": dataset}, results, more, partial(_draw, Path(dataset), results)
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


def _picture(box: Box | None, caption: str, detail: str = "") -> list["Picture"]:
    from .._shared.report import Picture

    try:
        return (
            [Picture(thumbnail(open_box(box)), caption, detail or box.crop.path.name)]
            if box
            else []
        )
    except UnreadableImage:
        return []


def _draw(dataset: Path, results: list[dict[str, Any]], report: "Report") -> None:
    with open_catalog(dataset) as catalog:
        bad = catalog.execute(
            "SELECT coalesce(iif(fetch IS NULL, NULL, url), path), reason FROM photos "
            "WHERE failed_at IS NOT NULL OR fetch IN ('retry', 'gone', 'refused') LIMIT 200"
        ).fetchall()
        if bad:
            report.table(
                ResultTable(
                    "Photos that could not be used",
                    ["Photo", "Reason"],
                    bad,
                    "Up to 200.",
                    labels=2,
                )
            )
        for stage in (r["stage"] for r in results if r["dropped"] and r["stage"] != "download"):
            rows = catalog.execute(
                "SELECT id, reason FROM boxes WHERE dropped = ? "
                "ORDER BY id * 2654435761 % 4294967296 LIMIT ?",
                (stage, 2 * _SAMPLES),
            )
            if found := [p for key, reason in rows for p in _picture(catalog.box(key), reason)]:
                report.gallery(f"Dropped by {stage}", found, "A sample.")
        _draw_copies(catalog, report)
        settings = catalog.settings
        for name, value, bar, among, dropped in (
            (
                "detect.score",
                "score",
                settings.detect.score,
                f"min(x2 - x1, y2 - y1) >= {settings.detect.min_side}",
                "<",
            ),
            (
                "detect.min_side",
                "min(x2 - x1, y2 - y1)",
                settings.detect.min_side,
                f"score >= {settings.detect.score}",
                "<",
            ),
            ("content.probability", "content", settings.content.probability, "1", ">="),
            ("occlusion.ratio", "occlusion", settings.occlusion.ratio, "1", ">="),
        ):
            found = [
                picture
                for side, test in (("dropped", ""), ("kept", "NOT"))
                for key, measured in catalog.execute(
                    f"SELECT id, {value} FROM boxes WHERE {among} "
                    f"AND {test} ({value} {dropped} ?1) ORDER BY abs({value} - ?1) LIMIT ?2",
                    (bar, _SAMPLES),
                )
                for picture in _picture(catalog.box(key), f"{side}, {measured:.3g}")
            ]
            if found:
                report.gallery(
                    f"Either side of {name} = {bar:g}",
                    found,
                    "Change it in camit.toml; no model runs again.",
                )
        _draw_faces(catalog, report)


def _whole(catalog: Catalog, photo: int) -> Box | None:
    box = catalog.box(catalog.one("SELECT id FROM boxes WHERE photo = ?", photo))
    return box and box._replace(crop=type(box.crop)(box.crop.path, None, box.crop.size))


def _draw_copies(catalog: Catalog, report: "Report") -> None:
    bars = catalog.settings.dedupe
    name = "difference" if bars.difference < 1 else "similarity"
    for title, test in (("Copies", ""), ("Not copies", "NOT")):
        rows = catalog.execute(
            f"SELECT * FROM pairs WHERE {test} (similarity >= :similarity "
            "AND difference <= :difference) "
            f"ORDER BY abs({name} - :{name}) LIMIT {_SAMPLES}",
            bars.model_dump(),
        )
        found = [
            picture
            for later, earlier, similarity, difference in rows
            for photo, caption in (
                (earlier, f"difference {difference:.3f}"),
                (later, f"similarity {similarity:.2f}"),
            )
            for picture in _picture(_whole(catalog, photo), caption)
        ]
        if found:
            report.gallery(
                f"{title}, nearest to dedupe.{name} = {getattr(bars, name):g}", found, "In pairs."
            )


def _draw_faces(catalog: Catalog, report: "Report") -> None:
    bar = catalog.settings.faces.score
    rows = catalog.execute(
        "SELECT photos.id, json_extract(value, '$[4]') AS sure FROM photos, json_each(faces) "
        f"WHERE faces <> '[]' ORDER BY abs(sure - ?) LIMIT {2 * _SAMPLES}",
        [bar],
    )
    found = [
        picture
        for photo, sure in sorted(rows, key=lambda row: row[1])
        for picture in _picture(
            _whole(catalog, photo), f"{'blurred' if sure >= bar else 'left'}, {sure:.2f}"
        )
    ]
    if found:
        report.gallery(
            f"Either side of faces.score = {bar:g}", found, "Lower it if a face is left."
        )
