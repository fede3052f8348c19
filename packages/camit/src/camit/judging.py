"""What is kept and what is dropped, from the stages' stored results and the thresholds.

Nothing here runs a model, which is why a threshold can change at no cost. The first stage that
objects to a photo or box is the one that drops it.
"""

import json
import sqlite3
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .linking import leaders
from .settings import Settings

_LAST = 2**62
# Each rule is a condition, the stage that it belongs to and the reason, all in SQL.
_PHOTO_RULES = (
    ("fetch <> 'done'", "'download'", "coalesce(fetch_problem, 'not downloaded yet')"),
    ("twin IS NOT NULL", "'dedupe'", "'a copy of another photo'"),
    ("failed_at IS NOT NULL", "failed_at", "'unreadable: ' || failure"),
    ("vehicles = 0", "'detect'", "'nothing detected'"),
)
_BOX_RULES = (
    ("photos.dropped IS NOT NULL", "photos.dropped", "photos.reason"),
    ("origin = 'replaced'", "'detect'", "'replaced by a later detection'"),
    ("outlined AND origin <> 'imported'", "'detect'", "'replaced by imported boxes'"),
    ("score < :score", "'detect'", "'low score'"),
    ("score IS NOT NULL AND min(x2 - x1, y2 - y1) < :min_side", "'detect'", "'too small'"),
    ("content >= :content", "'content'", "content_kind"),
    ("occlusion >= :occlusion", "'occlusion'", "'hidden by another vehicle'"),
    ("rejected = label", "'review'", "'flagged by most raters'"),
    (
        "lower(label) IN (SELECT lower(value) FROM json_each(:exclude))",
        "'review'",
        "'an excluded class'",
    ),
)


def thresholds(settings: Settings) -> dict[str, Any]:
    """The settings that decide what is dropped."""
    return {
        "similarity": settings.dedupe.similarity,
        "difference": settings.dedupe.difference,
        "score": settings.detect.score,
        "min_side": settings.detect.min_side,
        "content": settings.content.probability,
        "occlusion": settings.occlusion.ratio,
        "exclude": json.dumps(settings.exclude),
    }


def judge(
    database: sqlite3.Connection, settings: Settings, photos: Iterable[int] | None = None
) -> None:
    """Bring ``dropped`` and ``reason`` up to date, for some photos and their boxes or for all."""
    values = {**thresholds(settings), "photos": json.dumps(list(photos or ()))}
    chosen = "1" if photos is None else "photos.id IN (SELECT value FROM json_each(:photos))"
    for table, rules, join in (
        ("photos", _PHOTO_RULES, "WHERE"),
        ("boxes", _BOX_RULES, "FROM photos WHERE photos.id = photo AND"),
    ):
        stage, reason = (
            f"CASE {' '.join(f'WHEN {rule[0]} THEN {rule[part]}' for rule in rules)} END"
            for part in (1, 2)
        )
        database.execute(
            f"UPDATE {table} SET dropped = {stage}, reason = {reason} {join} {chosen} "
            f"AND ({table}.dropped, {table}.reason) IS NOT ({stage}, {reason})",
            values,
        )


def apply_thresholds(database: sqlite3.Connection, settings: Settings, folder: Path) -> None:
    """Judge everything afresh. Which copy stays goes by being present, labelled, then early."""
    pairs = database.execute(
        "SELECT photo, earlier FROM pairs WHERE similarity >= :similarity "
        "AND difference <= :difference ORDER BY photo, earlier",
        thresholds(settings),
    )
    twins: dict[int, int] = {}
    if settings.dedupe.difference < 1:

        def rank(photo: int) -> int:
            query = (
                "SELECT path, max(given) FROM photos JOIN boxes ON photo = photos.id "
                "WHERE photo = ?"
            )
            path, label = database.execute(query, [photo]).fetchone()
            return photo + _LAST * ((label is None) + 2 * (not (folder / path).exists()))

        ranked = leaders((rank(photo), rank(earlier)) for photo, earlier in pairs)
        twins = {photo % _LAST: kept % _LAST for photo, kept in ranked.items()}
    else:  # likeness alone does not pass along a chain, so only a kept photo drops another
        for photo, earlier in pairs:
            if earlier not in twins:
                twins.setdefault(photo, earlier)
    database.execute("UPDATE photos SET twin = NULL WHERE twin IS NOT NULL")
    database.executemany("UPDATE photos SET twin = ?2 WHERE id = ?1", twins.items())
    judge(database, settings)
    for name in settings.exclude:
        if not database.execute(
            "SELECT 1 FROM boxes WHERE lower(label) = lower(?)", [name]
        ).fetchone():
            warnings.warn(f"camit.toml excludes {name!r}, but no box has that label.", stacklevel=2)
