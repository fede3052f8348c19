"""Renames a class. What raters and models said of it follows the new name."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping

from .catalog import Catalog
from .rules import judge
from .suggestions import listed_classes, remember_classes
from .verdicts import NONE, settle_all

RENAMINGS = "renamings"  # the note that counts them, by which a review sees that labels changed
# Where a label that was judged is stored, and where a class is named; each by its box's column.
_JUDGED = (("log", "shown", "box"), ("boxes", "rejected", "id"))
_NAMED = (
    ("boxes", "corrected"),
    ("boxes", "accepted"),
    ("suggestions", "suggested"),
    ("votes", "label"),
    ("ruled_out", "class"),
)
_CHANGES = """
    FROM boxes JOIN (SELECT box, min(given) AS new FROM incoming GROUP BY box) ON boxes.id = box
    WHERE given IS NOT NULL AND new IS NOT NULL AND box <= ?
"""


def class_names(catalog: Catalog) -> set[str]:
    """Every class that is listed, suggested or some box's label."""
    rows = catalog.execute("SELECT label FROM boxes UNION SELECT suggested FROM suggestions")
    return {*listed_classes(catalog), *(name for (name,) in rows)} - {None, NONE}


def rename_class(catalog: Catalog, old: str, new: str) -> int:
    """Rename a class, or merge it into another. Returns how many boxes had it as their label."""
    count = int(catalog.one("SELECT count(*) FROM boxes WHERE label = ?", old))
    for column in ("given", "proposed", "agreed"):
        catalog.execute(f"UPDATE boxes SET {column} = ? WHERE {column} = ?", (new, old))
    follow_renames(catalog, {old: new})
    catalog.set_note(RENAMINGS, (catalog.note(RENAMINGS) or 0) + 1)
    if old in (listed := listed_classes(catalog)):
        renamed = (new if name == old else name for name in listed)
        remember_classes(catalog, list(dict.fromkeys(renamed)))
    settle_all(catalog)
    judge(catalog)
    return count


def renamed_classes(catalog: Catalog, last_box: int) -> dict[str, str]:
    """The classes that the incoming records rename, as opposed to correcting some photos.

    A class is renamed if most of its boxes take one other label, or if all of those that come
    take a label that is new. Changing just the flagged ones is acting on the flags.
    """
    moves: dict[str, Counter[str]] = defaultdict(Counter)
    unflagged = set()
    flagged = "(rejected IS NOT NULL OR corrected IS NOT NULL)"
    for old, new, count, all_flagged in catalog.execute(
        f"SELECT given, new, count(*), min({flagged}) {_CHANGES} GROUP BY 1, 2", [last_box]
    ):
        moves[old][new] = count
        if not all_flagged:
            unflagged.add((old, new))
    if all(set(targets) == {old} for old, targets in moves.items()):
        return {}
    sizes = dict(
        catalog.execute("SELECT given, count(*) FROM boxes WHERE id <= ? GROUP BY 1", [last_box])
    )
    renamed = {}
    for old, targets in moves.items():
        ((new, count),) = targets.most_common(1)
        most = 2 * count > sizes[old]
        all_to_a_new_name = len(targets) == 1 and new not in sizes
        if new != old and (most or all_to_a_new_name) and (old, new) in unflagged:
            renamed[old] = new
    return renamed


def follow_renames(catalog: Catalog, renamed: Mapping[str, str]) -> None:
    """Call it once the boxes have their new labels. All at once, so that two names can swap."""
    if not renamed:
        return

    def new_name(column: str) -> str:
        return f"(SELECT value FROM json_each(:names) WHERE key = {column})"

    def follows(column: str, box: str) -> str:
        """A box that got another label than the rest of its class was corrected, not renamed."""
        present = f"(SELECT given FROM boxes AS own WHERE own.id = {box})"
        return f"{new_name(column)} = coalesce({present}, {new_name(column)})"

    names = {"names": json.dumps(renamed)}
    catalog.execute(
        f"UPDATE log SET label = {new_name('label')} WHERE {new_name('label')} IS NOT NULL "
        f"AND (label <> shown OR {follows('shown', 'log.box')})",
        names,
    )
    for table, column, box in _JUDGED:
        where = follows(column, f"{table}.{box}")
        catalog.execute(f"UPDATE {table} SET {column} = {new_name(column)} WHERE {where}", names)
    for table, column in _NAMED:
        catalog.execute(
            f"UPDATE OR REPLACE {table} SET {column} = {new_name(column)} "
            f"WHERE {new_name(column)} IS NOT NULL",
            names,
        )
