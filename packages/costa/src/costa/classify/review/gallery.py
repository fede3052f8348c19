"""Writes the gallery: one page that opens offline, to look at and to send."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..._shared.console import progress
from ..._shared.results import ResultTable
from ..._shared.vision.images import UnreadableImage, thumbnail
from ..._shared.vision.loader import prefetch
from ...names import UNKNOWN_NAME
from ..detection.subjects import cropped
from ..labels import Label

THUMBNAIL_SIDE = 192
# Thumbnails are about 10 kB each, and the page should fit in a mail.
MOST_PICTURES = 1500
_LEAST_A_SECTION = 4


def write_gallery(
    labels: Sequence[Label],
    path: Path,
    next_step: str,
    tables: Sequence[ResultTable] = (),
    config: Mapping[str, Any] | None = None,
) -> None:
    """A section for each label and each group of unknowns. `next_step` says how to correct them."""
    by_title = defaultdict(list)
    for label in sorted(labels, key=lambda x: (x.group or 0, x.label.casefold(), -x.probability)):
        guess = f" ({label.suggestion}?)" if label.suggestion else ""
        by_title[f"Unknown {label.group}{guess}" if label.group else label.label].append(label)
    most = max(MOST_PICTURES // len(by_title or [0]), _LEAST_A_SECTION)
    sections = {}
    for title, own in by_title.items():
        chosen = own if len(labels) <= MOST_PICTURES else own[:: -(-len(own) // most)]
        some = f" {len(chosen):,} are shown." if len(chosen) < len(own) else ""
        sections[title] = chosen, f"{len(own):,} photo(s), from sure to unsure.{some}"
    unknown = sum(label.label == UNKNOWN_NAME for label in labels)
    right = np.mean([label.probability for label in labels] or 0)
    finding = (
        f"{len(labels):,} photos, of which {unknown:,} are unknown. By costa's own estimate, about "
        f"{right:.0%} of the labels are right."
    )
    summary = f"A percentage is the probability that a label is right. {next_step}"
    _write("Sorted photos", finding, summary, sections, tables, config, path)


def write_audit(sample: Sequence[Label], path: Path, next_step: str) -> None:
    """The page holds none of costa's answers."""
    blind = [Label(label.item, "", 0.0, 0.0) for label in sample]
    finding = f"A random sample of {len(blind):,} photos, with costa's labels hidden."
    _write("Audit", finding, next_step, {"Photos": (blind, "")}, (), None, path)


def _write(
    title: str,
    finding: str,
    summary: str,
    sections: Mapping[str, tuple[list[Label], str]],
    tables: Sequence[ResultTable],
    config: Mapping[str, Any] | None,
    path: Path,
) -> None:
    from ..._shared.report import Picture, Report

    report = Report(title, summary, config or {}, finding=finding)
    for table in tables:
        report.table(table)
    with progress("Thumbnails", sum(len(own) for own, _ in sections.values())) as advance:
        for heading, (own, note) in sections.items():
            found = zip(own, prefetch(_thumbnail, own, ahead=64), strict=True)
            if pictures := [Picture(jpeg, _caption(x), x.item) for x, jpeg in found if jpeg]:
                report.gallery(heading, pictures, note)
            advance(len(own))
    report.write(path)


def _caption(label: Label) -> str:
    if not label.label:
        return ""
    return "checked" if label.corrected else f"{label.probability:.0%}"


def _thumbnail(label: Label) -> bytes | None:
    """Of the subject; None for an image that is no file."""
    with suppress(UnreadableImage):
        if Path(label.item).is_file():
            return thumbnail(cropped(label.item, label.box), THUMBNAIL_SIDE)
    return None
