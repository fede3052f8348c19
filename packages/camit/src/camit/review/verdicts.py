"""``camit verdicts``: the labels' accuracy, the raters' agreement, and what is disputed."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypedDict

from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.review.log import ruling, standing
from .._shared.shell import command_line
from .._shared.stats import fleiss_kappa, krippendorff_alpha, wilson_interval
from ..dataset import verdicts
from ..dataset.catalog import Catalog
from ..dataset.verdicts import Dispute
from ..listing import Listing
from ..pipeline.opening import open_catalog

# A class is one to drop when its accuracy is below this with 95% confidence.
LEAST_ACCURACY = 0.9
_IN_THE_TERMINAL = 10
_TERMS = {
    "95% interval": "Wilson's: the range of true accuracies that the sample leaves likely.",
    "Shared": "The boxes that two or more raters judged. Agreement is measured on these alone.",
    "Fleiss' κ": "How much raters agree beyond chance: 1 if always, 0 if only by chance.",
    "Krippendorff's α": "The same, made for raters who judged different numbers of boxes.",
}


class Judgement(NamedTuple):
    """One rater's verdict on a label, with the ruling on that box if there is one."""

    box: int
    label: str
    correct: bool
    is_of_cell: bool  # given on a finished page of its class
    audited: bool | None  # `correct` as it was in the random audit
    ruled_correct: bool | None


class Accuracy(TypedDict):
    """What raters found in one sample of labels. Shares are NaN where undefined.

    Attributes:
        sample: ``random audit``, ``all reviewed``, or a class.
        boxes: How many were judged.
        ties: How many of them have as many raters for as against, and no ruling.
        accuracy: The share of the others that are right; `low` and `high` end its 95% interval.
        shared: How many boxes two or more raters judged.
        kappa: Fleiss' κ on those, and `alpha` Krippendorff's α.
    """

    sample: str
    boxes: int
    ties: int
    accuracy: float
    low: float
    high: float
    shared: int
    kappa: float
    alpha: float


def summarise_verdicts(dataset: str | Path) -> Listing[Accuracy]:
    """Sum up the review. Only the random audit estimates the accuracy of the whole data set.

    Args:
        dataset: The data set's folder.

    Returns:
        The scores of the random audit, and of all that was reviewed. ``more`` has those of each
        class, the classes to ``drop``, and the boxes that are ``disputed``.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=2, years=[2015]))
        >>> camit.give_verdicts("ds", {1: "synthetic saloon", 2: "estate"})
        >>> audit, everything = camit.summarise_verdicts("ds").results
        >>> audit["boxes"], everything["boxes"], everything["accuracy"]
        (0, 2, 0.5)
    """
    with open_catalog(dataset) as catalog:
        return summary(catalog)


def summary(catalog: Catalog) -> Listing[Accuracy]:
    if not catalog.one("SELECT 1 FROM log"):
        raise InputError(
            f"Nobody has given a verdict yet. Run `camit review {command_line(catalog.folder)}`."
        )
    judgements = list(_judgements(catalog))
    audited = [j._replace(correct=j.audited) for j in judgements if j.audited is not None]
    audit = _scores("random audit", audited)
    results = [audit, _scores("all reviewed", judgements)]

    # The other queues and lone flags are picked for being wrong, so no class is judged on them.
    fair = audited + [j for j in judgements if j.is_of_cell and j.audited is None]
    classes = [_scores(label, own) for label, own in _grouped(fair, lambda j: j.label)]
    to_drop = [scores["sample"] for scores in classes if scores["high"] < LEAST_ACCURACY]
    advice = f"None is surely below {LEAST_ACCURACY:.0%}."
    if to_drop:
        advice = (
            f"Surely below {LEAST_ACCURACY:.0%}: {', '.join(to_drop)}. "
            "To drop them, list them under exclude in camit.toml."
        )
    note = "Right is a share of the decided boxes. The audit counts only verdicts given in it."
    tables = [_table("Labels that most raters find right", "Sample", results, note)]
    if classes:
        worst_first = sorted(classes, key=lambda scores: scores["high"])
        tables.append(_table("By class, on finished pages", "Class", worst_first, advice))
    disputes = verdicts.disputes(catalog)
    if disputes:
        tables.append(_disputes_table(disputes))
    more = {"classes": classes, "drop": to_drop, "disputed": [one._asdict() for one in disputes]}
    finding = _finding(audit, len(disputes))
    return Listing(
        tables, {"dataset": catalog.folder}, results, more, summary=finding, terms=_TERMS
    )


def _judgements(catalog: Catalog) -> Iterator[Judgement]:
    """The verdicts on what is shown now. A name for a bare crop judges nothing."""
    for box, entries in verdicts.by_box(catalog, f"{verdicts.SHOWN} <> ''"):
        shown = verdicts.shown_label(catalog, box) or ""
        ruled = ruling([entry for entry in entries if entry.queue])  # a rater's, not a migration's
        for rater, word in standing(entries).items():
            # A pass says that the rater finished the page, in that queue.
            finished = {
                entry.queue.partition(" ")[0]: standing(entries[: i + 1])[rater].label == shown
                for i, entry in enumerate(entries)
                if (entry.rater, entry.kind) == (rater, "pass")
            }
            if word.shown == shown:
                verdict = word.label == shown, "cell" in finished, finished.get("audit")
                yield Judgement(box, shown, *verdict, ruled and ruled.label == shown)


def _grouped(
    judgements: list[Judgement], key: Callable[[Judgement], str | int]
) -> Iterable[tuple[str, list[Judgement]]]:
    return ((str(name), list(own)) for name, own in groupby(sorted(judgements, key=key), key))


def _scores(name: str, judgements: list[Judgement]) -> Accuracy:
    votes = []  # for each box, how many find it right and how many wrong
    decided = []
    for _, own in _grouped(judgements, lambda j: j.box):
        right = sum(j.correct for j in own)
        wrong = len(own) - right
        votes.append((right, wrong))
        if own[0].ruled_correct is not None:
            decided.append(bool(own[0].ruled_correct))
        elif right != wrong:
            decided.append(right > wrong)
    accuracy, low, high = wilson_interval(sum(decided), len(decided))
    shared = [counts for counts in votes if sum(counts) > 1]
    return Accuracy(
        sample=name,
        boxes=len(votes),
        ties=len(votes) - len(decided),
        accuracy=accuracy,
        low=low,
        high=high,
        shared=len(shared),
        kappa=fleiss_kappa(shared),
        alpha=krippendorff_alpha(shared),
    )


def _finding(audit: Accuracy, disputed: int) -> str:
    text = "No random audit has been done, so the accuracy of the labels is not known."
    if not math.isnan(audit["accuracy"]):
        decided = audit["boxes"] - audit["ties"]
        text = (
            f"In a random audit, {round(audit['accuracy'] * decided):,} of {decided:,} labels are "
            f"right: {percent(audit['accuracy'])}%."
        )
        if audit["ties"]:
            text += f" On {audit['ties']:,} more, the raters are tied."
    return f"{text} {disputed:,} disputed boxes wait to be settled." if disputed else text


def _table(title: str, first: str, results: list[Accuracy], note: str) -> ResultTable:
    rows = [
        [
            r["sample"],
            f"{r['boxes']:,}",
            f"{r['ties']:,}",
            f"{r['boxes'] - r['ties']:,}",
            percent(r["accuracy"]),
            "n/a" if math.isnan(r["low"]) else f"{percent(r['low'])} to {percent(r['high'])}",
            f"{r['shared']:,}",
            *("n/a" if math.isnan(value) else f"{value:.2f}" for value in (r["kappa"], r["alpha"])),
        ]
        for r in results
    ]
    figures = ["Boxes", "Ties", "Decided", "Right, %", "95% interval", "Shared"]
    return ResultTable(title, [first, *figures, "Fleiss' κ", "Krippendorff's α"], rows, note)


def _disputes_table(disputes: list[Dispute]) -> ResultTable:
    rows = [
        ["/".join(Path(one.path).parts[-3:]), one.shown, one.label or "(none)"] for one in disputes
    ]
    note = f'{len(rows):,} in all. Settle them under "Disputed" in `camit review`.'
    columns = ["Photo", "Was shown as", "Label meanwhile"]
    brief = range(min(len(rows), _IN_THE_TERMINAL))
    return ResultTable("Disputed", columns, rows, note, labels=3, brief=brief)
