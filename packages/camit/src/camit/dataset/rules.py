"""What is kept and what is dropped, from the stages' stored results and their rules.

Nothing here runs a model, which is why a threshold can change at no cost. The first rule that
objects to a photo or box is the one that drops it.
"""

import json
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from .catalog import Catalog, Declaration

# Of the table of pairs, under the settings of dedupe.
ARE_COPIES = "similarity >= :similarity AND difference <= :difference"
Table = Literal["photos", "boxes"]


class Threshold(NamedTuple):
    """Drops the boxes that measure below, or at least, one of their stage's settings.

    Attributes:
        measure: In SQL, as is `reason`, in which ``:noun`` names the object.
        setting: The setting's name in the stage's section. If its value is ``auto``, the bar is
            the catalogue's note ``stage.setting``, which the stage's `rejudge` sets.
    """

    measure: str
    drops: Literal["below", "at least"]
    setting: str
    reason: str

    def bar(self, catalog: Catalog, stage: Declaration) -> float:
        value = getattr(getattr(catalog.settings, stage.name), self.setting)
        return float(catalog.note(f"{stage.name}.{self.setting}") if value == "auto" else value)

    def on(self, catalog: Catalog, stage: Declaration) -> "Drop":
        """The rule at today's bar."""
        sign = "<" if self.drops == "below" else ">="
        return Drop("boxes", f"{self.measure} {sign} {self.bar(catalog, stage)!r}", self.reason)


class Drop(NamedTuple):
    """Drops the photos or boxes that meet a condition. `when` and `reason` are SQL."""

    table: Table
    when: str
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
        "noun": catalog.settings.noun,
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
            drop = rule.on(catalog, stage) if isinstance(rule, Threshold) else rule
            if drop.table == table:
                yield _Case(drop.when, f"'{stage.name}'", drop.reason)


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
