"""What a run of ``costa classify`` found: counts by class, and a gallery to check them by."""

import heapq
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.results import ResultTable, percent, write_json
from .._shared.vision.images import UnreadableImage, thumbnail
from ..maths import unit
from .classifier import Label
from .inputs import Item
from .knowledge import UNKNOWN_NAME

PER_CLASS, MAX_PICTURES = 16, 2400
UNKNOWN_SAMPLE, MAX_GROUPS = 2000, 12


@dataclass
class Summary:
    """Keeps counts, each class's least sure photos and a sample of unknowns: flat memory."""

    config: dict[str, Any]
    counts: Counter[str] = field(default_factory=Counter)
    skipped: list[UnreadableImage] = field(default_factory=list)
    _confidence: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    _doubtful: dict[str, list[tuple[float, Label]]] = field(default_factory=dict)
    _unknown: list[tuple[Label, np.ndarray]] = field(default_factory=list)
    _rng: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, item: Item, label: Label) -> None:
        self.counts[label.label] += 1
        self._confidence[label.label] += label.confidence
        if item.image is None:
            return
        if label.label != UNKNOWN_NAME:
            heap = self._doubtful.setdefault(label.label, [])
            push = heapq.heappush if len(heap) < PER_CLASS else heapq.heappushpop
            push(heap, (-label.confidence * (1 - label.unknown_score), label))
        elif len(self._unknown) < UNKNOWN_SAMPLE:
            self._unknown.append((label, item.embedding))
        elif (slot := self._rng.randrange(self.counts[UNKNOWN_NAME])) < UNKNOWN_SAMPLE:
            self._unknown[slot] = label, item.embedding

    @property
    def results(self) -> list[dict[str, Any]]:
        names = [*self.config["classes"], UNKNOWN_NAME]
        return [
            {
                "label": name,
                "images": self.counts[name],
                "confidence": self._confidence[name] / self.counts[name]
                if self.counts[name] and name != UNKNOWN_NAME
                else np.nan,
            }
            for name in names
        ]

    def tables(self) -> list[ResultTable]:
        total = self.counts.total()
        rows = [
            [r["label"], f"{r['images']:,}", percent(r["images"] / total), percent(r["confidence"])]
            for r in self.results
            if r["images"] or r["label"] == UNKNOWN_NAME
        ]
        empty = len(self.results) - len(rows)
        note = f"{total:,} labelled, {len(self.skipped):,} skipped."
        note += f" {empty} class(es) got no image." if empty else ""
        return [ResultTable("Labels", ["Label", "Images", "Share, %", "Confidence, %"], rows, note)]

    def write_json(self, path: Path) -> None:
        skipped = [{"item": error.item, "reason": error.reason} for error in self.skipped]
        write_json(path, self.config, self.results, skipped=skipped)

    def write_report(self, path: Path) -> None:
        from .._shared.report import Picture, Report

        def pictures(labels: list[Label]) -> list[Picture]:
            return [
                Picture(
                    thumbnail(label.item),
                    Path(label.item).name,
                    ("" if label.label == UNKNOWN_NAME else f"confidence {label.confidence:.0%}, ")
                    + f"unknown {label.unknown_score:.0%}",
                )
                for label in labels
            ]

        summary = (
            "The unknowns come first, grouped by likeness: a tight group may be a missing class."
        )
        report = Report("costa: sorted photos", summary, self.config)
        for i, (count, labels) in enumerate(self._unknown_groups(), 1):
            about = "about " if self.counts[UNKNOWN_NAME] > UNKNOWN_SAMPLE else ""
            report.gallery(
                f"Unknown {i}", pictures(labels), f"{about}{count:,} photos, typical first."
            )
        shown = max(2, MAX_PICTURES // max(len(self._doubtful), 1))
        for name in (name for name in self.config["classes"] if name in self._doubtful):
            labels = [label for _, label in sorted(self._doubtful[name], reverse=True)][:shown]
            report.gallery(
                name, pictures(labels), f"{self.counts[name]:,} photos, least sure first."
            )
        report.table(self.tables()[0])
        if self.skipped:
            rows = [[error.item, error.reason] for error in self.skipped[:1000]]
            report.table(ResultTable("Skipped", ["File", "Reason"], rows, labels=2))
        report.write(path)

    def _unknown_groups(self) -> list[tuple[int, list[Label]]]:
        """Each group's size and its most typical photos; the tightest large groups first."""
        from sklearn.cluster import AgglomerativeClustering

        if not self._unknown:
            return []
        features = unit(np.stack([embedding for _, embedding in self._unknown]))
        count = min(MAX_GROUPS, round((len(features) / 2) ** 0.5))
        group = np.zeros(len(features), int)
        if count > 1:
            group = AgglomerativeClustering(count).fit_predict(features)
        ranked = []
        for members in (np.flatnonzero(group == g) for g in np.unique(group)):
            fit = features[members] @ features[members].mean(0)
            typical = [self._unknown[i][0] for i in members[np.argsort(-fit)[:PER_CLASS]]]
            size = round(len(members) * self.counts[UNKNOWN_NAME] / len(features))
            ranked.append((fit.mean() * np.log1p(len(members)), size, typical))
        return [(size, typical) for _, size, typical in sorted(ranked, reverse=True)]
