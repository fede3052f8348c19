"""What a run of ``costa classify`` found, as a table, as JSON and as the gallery."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..._shared.results import ResultTable, percent, write_json
from ..._shared.vision.images import UnreadableImage
from ...names import UNKNOWN_NAME
from ..labels import Label
from ..review.accuracy import Accuracy
from ..review.checks import audit_sample
from ..review.gallery import write_audit, write_gallery


@dataclass
class Summary:
    """The labels of one run, and what goes with them.

    Attributes:
        command: The command that opens the review, if there is one for this run.
        accuracy: Against the table of true labels, or else the review's audit, if there is either.
        failures: Why the detector failed on a photo, by its path.
    """

    config: dict[str, Any]
    labels: list[Label]
    skipped: list[UnreadableImage]
    command: str
    accuracy: Accuracy | None = None
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def results(self) -> list[dict[str, Any]]:
        confidences = defaultdict(list)
        for label in self.labels:
            confidences[label.label].append(label.confidence)
        results = []
        others = sorted(confidences.keys() - {*self.config["classes"], UNKNOWN_NAME})
        for name in (*self.config["classes"], *others, UNKNOWN_NAME):
            own = confidences[name]
            mean = np.mean(own) if own and name != UNKNOWN_NAME else np.nan
            results.append({"label": name, "images": len(own), "confidence": mean})
        return results

    @property
    def changed(self) -> int:
        return sum(bool(label.previous) for label in self.labels)

    def tables(self) -> list[ResultTable]:
        total, results = len(self.labels), self.results
        rows = [
            [r["label"], f"{r['images']:,}", percent(r["images"] / total), percent(r["confidence"])]
            for r in results
            if r["images"] or r["label"] == UNKNOWN_NAME
        ]
        note = f"{total:,} labelled, {len(self.skipped):,} skipped."
        if unused := len(results) - len(rows):
            note += f" {unused} class(es) got no image."
        if empty := sum(label.is_empty and label.label == UNKNOWN_NAME for label in self.labels):
            note += f" In {empty:,} of the unknown, no subject was found."
        if self.changed:
            note += f" {self.changed:,} of the model's labels differ from the run before."
        table = ResultTable("Labels", ["Label", "Images", "Share, %", "Confidence, %"], rows, note)
        return [table, *(self.accuracy.tables() if self.accuracy else ())]

    def write_json(self, path: Path) -> None:
        skipped = [{"item": error.item, "reason": error.reason} for error in self.skipped]
        more: dict[str, Any] = {"skipped": skipped, "changed": self.changed}
        if self.failures:
            more["detector_failures"] = self.failures
        if self.accuracy:
            more["accuracy"] = self.accuracy.as_dict()
        write_json(path, self.config, self.results, **more)

    def write_report(self, path: Path) -> None:
        how = f"run `{self.command}`" if self.command else "give a table as `--corrections`"
        if size := self.config.get("audit"):
            sample = audit_sample(self.labels, size, self.config["seed"])
            write_audit(sample, path, f"To label them, {how} and open Audit.")
        else:
            next_step = f"To check and correct the labels, {how}."
            write_gallery(self.labels, path, next_step, self.tables(), self.config)
