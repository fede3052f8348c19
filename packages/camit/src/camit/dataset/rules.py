"""What is kept and what is dropped, from the stages' stored results and their rules.

Nothing here runs a model, which is why a threshold can change at no cost. The first rule that
objects to a photo or box is the one that drops it.
"""

import json
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from .catalog import Catalog, Declaration
from .columns import Column, Selection, Table, quoted


class Threshold(NamedTuple):
    """Drops what measures below, or at least, one of its stage's settings.

    Attributes:
        setting: The setting's name in the stage's section.
        reason: Why it is dropped: a text, in which ``{noun}`` names the object, or its column.
    """

    measure: Column
    drops: Literal["below", "at least"]
    setting: str
    reason: str | Column

    def bar(self, catalog: Catalog, stage: Declaration) -> float:
        return float(getattr(getattr(catalog.settings, stage.name), self.setting))

    def dropped(self, catalog: Catalog, stage: Declaration) -> Selection:
        sign = "<" if self.drops == "below" else ">="
        return Selection(
            self.measure.table, f"{self.measure.name} {sign} {self.bar(catalog, stage)!r}"
        )


class Drop(NamedTuple):
    """Drops a selection, whatever the settings."""

    which: Selection
    reason: str


class _Case(NamedTuple):
    """One branch of the judgement. All three are SQL."""

    when: str
    stage: str
    reason: str


# What drops a photo or a box before any stage's own rules, and after them all.
_FIRST = {
    "photos": [
        _Case("fetch <> 'done'", "'download'", "coalesce(fetch_problem, 'not downloaded yet')")
    ],
    "boxes": [_Case("photos.dropped IS NOT NULL", "photos.dropped", "photos.reason")],
}
_LAST = {
    "photos": [_Case("failed_at IS NOT NULL", "failed_at", "'unreadable: ' || failure")],
    "boxes": [
        _Case("outside", "'review'", "'of none of the classes'"),
        _Case("rejected = label", "'review'", "'flagged by most raters'"),
        _Case(
            "lower(label) IN (SELECT lower(value) FROM json_each(:exclude))",
            "'review'",
            "'an excluded class'",
        ),
    ],
}


def judge(catalog: Catalog, photos: Iterable[int] | None = None) -> None:
    """Bring ``dropped`` and ``reason`` up to date, for some photos and their boxes or for all."""
    values = {
        "exclude": json.dumps(catalog.settings.exclude),
        "photos": json.dumps(list(photos or ())),
    }
    chosen = "1" if photos is None else "photos.id IN (SELECT value FROM json_each(:photos))"
    # Photos come first, since a dropped photo drops its boxes.
    catalog.execute(_update(catalog, "photos", f"WHERE {chosen}"), values)
    catalog.execute(
        _update(catalog, "boxes", f"FROM photos WHERE photos.id = photo AND {chosen}"), values
    )


def _update(catalog: Catalog, table: Table, rows: str) -> str:
    cases = [*_FIRST[table], *_stage_cases(catalog, table), *_LAST[table]]
    stage = " ".join(f"WHEN {case.when} THEN {case.stage}" for case in cases)
    reason = " ".join(f"WHEN {case.when} THEN {case.reason}" for case in cases)
    fate = f"(CASE {stage} END, CASE {reason} END)"
    return f"""
        UPDATE {table} SET (dropped, reason) = {fate}
        {rows} AND ({table}.dropped, {table}.reason) IS NOT {fate}
    """


def _stage_cases(catalog: Catalog, table: Table) -> Iterator[_Case]:
    for stage in catalog.plan.stages:
        for rule in stage.rules:
            which = rule.dropped(catalog, stage) if isinstance(rule, Threshold) else rule.which
            if isinstance(rule.reason, Column):
                reason = rule.reason.name
            else:
                reason = quoted(rule.reason.replace("{noun}", catalog.settings.noun))
            if which.table == table:
                yield _Case(which.sql, quoted(stage.name), reason)


def thresholds(catalog: Catalog) -> dict[str, Any]:
    """The settings that decide what is dropped."""
    found: dict[str, Any] = {"exclude": catalog.settings.exclude}
    for stage in catalog.plan.stages:
        of_rules = [rule.setting for rule in stage.rules if isinstance(rule, Threshold)]
        for name in (*stage.thresholds, *of_rules):
            found[f"{stage.name}.{name}"] = getattr(getattr(catalog.settings, stage.name), name)
    return found


def is_current(catalog: Catalog) -> bool:
    """Whether what is kept and dropped follows the settings file."""
    return bool(catalog.note("thresholds") == thresholds(catalog))


def apply_thresholds(catalog: Catalog) -> None:
    """Judge everything afresh."""
    for stage in catalog.plan.stages:
        stage.rejudge(catalog)
    judge(catalog)
    catalog.set_note("thresholds", thresholds(catalog))
    for name in catalog.settings.exclude:
        if not catalog.one("SELECT 1 FROM boxes WHERE lower(label) = lower(?)", name):
            warnings.warn(f"camit.toml excludes {name!r}, but no box has that label.", stacklevel=2)


def mark_unreadable(catalog: Catalog, photo: int, stage: str, reason: str) -> None:
    catalog.execute(
        "UPDATE photos SET failed_at = ?, failure = ? WHERE id = ?", (stage, reason, photo)
    )


def forget_unreadable(catalog: Catalog, stage: str) -> list[int]:
    """Give the photos that a stage could not read another chance. Returns their ids."""
    rows = catalog.execute(
        "UPDATE photos SET failed_at = NULL, failure = NULL WHERE failed_at = ? RETURNING id",
        [stage],
    )
    return [photo for (photo,) in rows]
