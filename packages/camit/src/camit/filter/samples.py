"""For the report: what each stage dropped, and what lies on either side of each threshold."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._shared.results import ResultTable
from .._shared.vision.images import Crop, UnreadableImage, thumbnail
from ..catalog import Box, Catalog, open_catalog
from ..pixels import open_box

if TYPE_CHECKING:
    from .._shared.report import Picture, Report

_SAMPLES = 8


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


def draw_samples(dataset: Path, results: list[dict[str, Any]], report: "Report") -> None:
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
    return box and box._replace(crop=Crop(box.crop.path, None, box.crop.size))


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
