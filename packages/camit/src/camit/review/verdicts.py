"""Sums up the raters' verdicts."""

from collections import Counter
from itertools import groupby
from typing import Any, NamedTuple

from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.stats import fleiss_kappa, wilson_interval
from ..dataset.catalog import Catalog
from ..dataset.verdicts import all_verdicts
from ..support.listing import Listing

# A class is one to drop when its accuracy is below this with 95% confidence.
LEAST_ACCURACY = 0.9


class _Item(NamedTuple):
    label: str
    right: int
    wrong: int
    queues: frozenset[str | None]


def summary(catalog: Catalog) -> Listing:
    """Majority accuracy and agreement. Only the audit is a random sample of the data set."""
    rows = all_verdicts(catalog)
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
