"""Stores raters' verdicts, lets their majority set the label, and sums them up."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.stats import fleiss_kappa, wilson_interval
from ..catalog import Catalog
from ..judging import judge
from ..listing import Listing
from .queues import SHOWN

# A class is one to drop when its accuracy is below this with 95% confidence.
LEAST_ACCURACY = 0.9


class Verdict(NamedTuple):
    """`correct` is None to take a verdict back. `queue` is set once its whole page is judged."""

    box: int
    shown: str
    correct: bool | None
    correction: str | None = None
    queue: str | None = None


def record(catalog: Catalog, rater: str, verdicts: Sequence[Verdict]) -> None:
    """Store all or none, on disk before it returns."""
    catalog.execute("BEGIN IMMEDIATE")
    for verdict in verdicts:
        photo, shown = catalog.execute(
            f"SELECT photo, {SHOWN} FROM boxes WHERE id = ?", [verdict.box]
        ).fetchone()
        if shown != verdict.shown:
            raise InputError("A label has changed since the page was loaded. Load it again.")
        catalog.execute("DELETE FROM verdicts WHERE box = ? AND rater = ?", (verdict.box, rater))
        if verdict.correct is not None:
            catalog.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", (rater, *verdict))
        _settle(catalog, verdict.box, shown)
        judge(catalog.database, catalog.settings, [photo])
    catalog.database.commit()


def _settle(catalog: Catalog, box: int, shown: str) -> None:
    """If most raters flag it, it takes the label that most of those give, or else is rejected."""
    votes = catalog.execute(
        "SELECT rater, correct, correction FROM verdicts WHERE box = ? AND shown = ? "
        "ORDER BY rater",
        (box, shown),
    ).fetchall()
    against = [correction for _, correct, correction in votes if not correct]
    flagged, named = 2 * len(against) > len(votes), Counter(filter(None, against))
    corrected = next((name for name, n in named.items() if flagged and 2 * n > named.total()), None)
    raters = (
        "raters: " + ", ".join(rater for rater, _, name in votes if name == corrected)
        if corrected
        else None
    )
    catalog.execute(
        "UPDATE boxes SET corrected = ?, raters = ?, rejected = ? WHERE id = ?",
        (corrected, raters, shown if flagged and not corrected else None, box),
    )


class _Item(NamedTuple):
    label: str
    right: int
    wrong: int
    queues: frozenset[str | None]


def summary(catalog: Catalog) -> Listing:
    """Majority accuracy and agreement. Only the audit is a random sample of the data set."""
    rows = catalog.execute(
        "SELECT box, shown, correct, queue FROM verdicts JOIN boxes ON id = box "
        f"WHERE shown = {SHOWN} ORDER BY box"
    )
    items = [
        _Item(
            own[0][1],
            right := sum(row[2] for row in own),
            len(own) - right,
            frozenset(row[3] for row in own),
        )
        for own in (list(group) for _, group in groupby(rows, lambda row: row[0]))
    ]
    if not items:
        raise InputError(f"Nobody has given a verdict yet. Run `camit review {catalog.folder}`.")
    results = [
        _scores("random audit", [i for i in items if "audit" in i.queues]),
        _scores("all reviewed", items),
    ]
    # The doubtful queue and lone flags are picked for being wrong, so no class is judged on them.
    fair = sorted(
        (item for item in items if item.queues & {"audit", "cell"}), key=lambda item: item.label
    )
    classes = [_scores(label, list(own)) for label, own in groupby(fair, lambda item: item.label)]
    to_drop = [scores["sample"] for scores in classes if scores["high"] < LEAST_ACCURACY]
    note = (
        f"Surely below {LEAST_ACCURACY:.0%}: {', '.join(to_drop)}. "
        "To drop them, list them under exclude in camit.toml."
        if to_drop
        else f"None is surely below {LEAST_ACCURACY:.0%}."
    )
    tables = [
        _table(
            "Labels that most raters find right",
            "Sample",
            results,
            "Ties are left out. κ is for the usual number of raters.",
        ),
        _table(
            "By class, on finished pages", "Class", sorted(classes, key=lambda s: s["high"]), note
        ),
    ]
    return Listing(
        tables, {"dataset": catalog.folder}, results, {"classes": classes, "drop": to_drop}
    )


def _scores(name: str, items: list[_Item]) -> dict[str, Any]:
    decided = [item.right > item.wrong for item in items if item.right != item.wrong]
    accuracy, low, high = wilson_interval(sum(decided), len(decided))
    panels = Counter(item.right + item.wrong for item in items if item.right + item.wrong > 1)
    raters = max(panels, key=lambda size: (panels[size], size), default=0)
    kappa = fleiss_kappa(
        [[item.right, item.wrong] for item in items if item.right + item.wrong == raters]
    )
    return {
        "sample": name,
        "boxes": len(items),
        "ties": len(items) - len(decided),
        "accuracy": accuracy,
        "low": low,
        "high": high,
        "kappa": kappa,
    }


def _table(title: str, first: str, results: list[dict[str, Any]], note: str) -> ResultTable:
    rows = [
        [
            r["sample"],
            f"{r['boxes']:,}",
            f"{r['ties']:,}",
            percent(r["accuracy"]),
            f"{percent(r['low'])} to {percent(r['high'])}",
            f"{r['kappa']:.2f}".replace("nan", "n/a"),
        ]
        for r in results
    ]
    return ResultTable(
        title, [first, "Boxes", "Ties", "Right, %", "95% interval", "Fleiss' κ"], rows, note
    )
