"""Accuracy, precision and recall against true labels, with intervals that allow for events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._shared.results import ResultTable, percent
from ..._shared.stats import Share, clustered_share

# With more labels than this, the commonest confusions are listed in place of the matrix.
MOST_IN_MATRIX = 24


def with_interval(share: Share) -> str:
    if not share.photos:
        return ""
    return f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"


@dataclass(frozen=True)
class Accuracy:
    """How a run's labels compare with the true ones.

    Attributes:
        accuracy: The share of the photos whose label is right.
        precision: By label, the share of the photos with that label that are right.
        recall: By label, the share of its true photos that were found.
        confusion: The number of photos for each pair of true and given label.
        events: How many events the photos are of.
        notes: What was left out or reinterpreted.
    """

    accuracy: Share
    precision: dict[str, Share]
    recall: dict[str, Share]
    confusion: Counter[tuple[str, str]]
    events: int
    notes: Sequence[str] = field(default_factory=tuple)

    def tables(self) -> list[ResultTable]:
        overall = [f"{self.accuracy.photos:,}", f"{self.events:,}", with_interval(self.accuracy)]
        note = " ".join(["The 95% intervals allow for events.", *self.notes])
        rows = [
            [name, f"{recall.photos:,}", with_interval(self.precision[name]), with_interval(recall)]
            for name, recall in self.recall.items()
        ]
        return [
            ResultTable("Accuracy", ["Photos", "Events", "Right, %"], [overall], note, labels=0),
            ResultTable("By label", ["Label", "True photos", "Precision, %", "Recall, %"], rows),
            self._confusion_table(),
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.accuracy._asdict(),
            "events": self.events,
            "labels": [
                {"label": name, "precision": share._asdict(), "recall": self.recall[name]._asdict()}
                for name, share in self.precision.items()
            ],
            "confusion": [
                {"truth": truth, "label": label, "photos": photos}
                for (truth, label), photos in self.confusion.most_common()
            ],
            "notes": self.notes,
        }

    def _confusion_table(self) -> ResultTable:
        names = list(self.recall)
        if len(names) > MOST_IN_MATRIX:
            wrong = [
                [*pair, f"{n:,}"] for pair, n in self.confusion.most_common() if len({*pair}) > 1
            ]
            columns = ["Truth", "Label", "Photos"]
            return ResultTable("Commonest confusions", columns, wrong[:MOST_IN_MATRIX], labels=2)
        rows = [
            [f"{i} {truth}", *(str(self.confusion[truth, label] or ".") for label in names)]
            for i, truth in enumerate(names, 1)
        ]
        columns = ["Truth", *map(str, range(1, len(names) + 1))]
        note = "A column is the label given, with the same number as its row."
        return ResultTable("Confusion", columns, rows, note)


def measure(
    truth: Sequence[str], given: Sequence[str], events: Sequence[int], notes: Sequence[str] = ()
) -> Accuracy:
    """Compare the `given` labels of some photos with the `truth`."""
    true, said, event = np.array(truth), np.array(given), np.array(events)
    right = true == said

    def share(chosen: np.ndarray) -> Share:
        return clustered_share(right[chosen], event[chosen])

    names = sorted({*truth, *given}, key=str.casefold)
    return Accuracy(
        accuracy=clustered_share(right, event),
        precision={name: share(said == name) for name in names},
        recall={name: share(true == name) for name in names},
        confusion=Counter(zip(truth, given, strict=True)),
        events=len(set(events)),
        notes=notes,
    )
