"""For the report: what each stage dropped, and what lies on either side of each threshold."""

from typing import TYPE_CHECKING

from .._shared.results import ResultTable
from .._shared.vision.images import UnreadableImage, thumbnail
from .boxes import JOINED, Box, one_box, whole_photo
from .catalog import Catalog, Declaration
from .pixels import open_box
from .rules import ARE_COPIES, Threshold

if TYPE_CHECKING:
    from .._shared.report import Picture, Report

_PER_SIDE = 8
_LISTED_FAILURES = 200
# Knuth's multiplicative hash: a shuffle of the ids that is the same in every report.
_SHUFFLED = "id * 2654435761 % 4294967296"


def draw_samples(catalog: Catalog, report: "Report") -> None:
    _list_failures(catalog, report)
    for name in [*(stage.name for stage in catalog.plan.stages), "review"]:
        _draw_dropped(catalog, report, name)
    _draw_copies(catalog, report)
    for stage in catalog.plan.stages:
        for rule in _thresholds(stage):
            _draw_either_side(catalog, report, stage, rule)
    _draw_faces(catalog, report)


def pictures_of(box: Box | None, caption: str, detail: str = "") -> list["Picture"]:
    """The box's picture, or none if it cannot be read."""
    from .._shared.report import Picture

    if box is None:
        return []
    try:
        return [Picture(thumbnail(open_box(box)), caption, detail or box.crop.path.name)]
    except UnreadableImage:
        return []


def _thresholds(stage: Declaration) -> list[Threshold]:
    return [rule for rule in stage.rules if isinstance(rule, Threshold)]


def _list_failures(catalog: Catalog, report: "Report") -> None:
    rows = catalog.execute(
        """SELECT iif(fetch IS NULL, path, coalesce(url, path)), reason FROM photos
        WHERE failed_at IS NOT NULL OR fetch IN ('retry', 'gone', 'refused') LIMIT ?""",
        [_LISTED_FAILURES],
    ).fetchall()
    if rows:
        title, note = "Photos that could not be used", f"Up to {_LISTED_FAILURES}."
        report.table(ResultTable(title, ["Photo", "Reason"], rows, note, labels=2))


def _draw_dropped(catalog: Catalog, report: "Report", stage: str) -> None:
    found = []
    for key, reason in catalog.execute(
        f"SELECT id, reason FROM boxes WHERE dropped = ? ORDER BY {_SHUFFLED} LIMIT ?",
        (stage, 2 * _PER_SIDE),
    ):
        found += pictures_of(one_box(catalog, key), reason)
    if found:
        report.gallery(f"Dropped by {stage}", found, "A sample.")


def _draw_either_side(
    catalog: Catalog, report: "Report", stage: Declaration, rule: Threshold
) -> None:
    """Among the boxes that pass the stage's other thresholds, so that this one decides."""
    measure, bar = rule.measure, rule.bar(catalog, stage)
    dropped = rule.on(catalog, stage).when
    others = [
        f"NOT ({other.on(catalog, stage).when})" for other in _thresholds(stage) if other != rule
    ]
    found = []
    for side, test in (("dropped", dropped), ("kept", f"NOT ({dropped})")):
        for key, measured in catalog.execute(
            f"SELECT boxes.id, {measure} FROM {JOINED} WHERE {' AND '.join([test, *others])} "
            f"ORDER BY abs({measure} - ?) LIMIT ?",
            (bar, _PER_SIDE),
        ):
            found += pictures_of(one_box(catalog, key), f"{side}, {measured:.3g}")
    if found:
        title = f"Either side of {stage.name}.{rule.setting} = {bar:g}"
        report.gallery(title, found, "Change it in camit.toml; no model runs again.")


def _draw_copies(catalog: Catalog, report: "Report") -> None:
    settings = catalog.settings.dedupe
    setting = "difference" if settings.difference < 1 else "similarity"
    for kind, side in (("Copies", ARE_COPIES), ("Not copies", f"NOT ({ARE_COPIES})")):
        found = []
        for later, earlier, similarity, difference in catalog.execute(
            f"SELECT * FROM pairs WHERE {side} ORDER BY abs({setting} - :{setting}) "
            f"LIMIT {_PER_SIDE}",
            settings.model_dump(),
        ):
            found += pictures_of(whole_photo(catalog, earlier), f"difference {difference:.3f}")
            found += pictures_of(whole_photo(catalog, later), f"similarity {similarity:.2f}")
        if found:
            title = f"{kind}, nearest to dedupe.{setting} = {getattr(settings, setting):g}"
            report.gallery(title, found, "In pairs.")


def _draw_faces(catalog: Catalog, report: "Report") -> None:
    bar = catalog.settings.faces.score
    rows = catalog.execute(
        """SELECT json_extract(value, '$[4]') AS face_score, photos.id
        FROM photos, json_each(faces) WHERE faces <> '[]'
        ORDER BY abs(face_score - ?) LIMIT ?""",
        (bar, 2 * _PER_SIDE),
    )
    found = []
    for score, photo in sorted(rows):
        fate = "blurred" if score >= bar else "left"
        found += pictures_of(whole_photo(catalog, photo), f"{fate}, {score:.2f}")
    if found:
        title = f"Either side of faces.score = {bar:g}"
        report.gallery(title, found, "Lower it if a face is left.")
