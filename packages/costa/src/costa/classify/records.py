"""A season's table of detections: a row for each visit of a species to a camera."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._shared.results import ResultTable, write_json
from .._shared.state import atomic_write
from .._shared.tables import csv_line
from ..names import EMPTY_NAME
from .labelling.events import time_of
from .labelling.labeller import Sighting
from .supervision.definitions import Knowledge

GAP = timedelta(minutes=30)
_COLUMNS = ["Station", "Species", "DateTimeOriginal", "n_images", "DateTimeEnd", "Checked", "File"]
_MOST_PLOTTED = 24


class Detection(NamedTuple):
    """Photos of one species at one camera, each less than the gap after the one before.

    Attributes:
        station: The camera.
        start: When the first was taken, and `end` the last.
        checked: Whether a person gave or confirmed the label of any of them.
        file: The path of the first.
    """

    station: str
    species: str
    start: datetime
    images: int
    end: datetime
    checked: bool
    file: str


@dataclass(frozen=True)
class Records:
    """The detections in all photos that a state has seen.

    Attributes:
        detections: By camera, species and time.
        undated: The camera, species and path of each photo with a subject and no time.
        effort: For each camera, the times of its first and last photo, empty ones included.
    """

    detections: list[Detection]
    undated: list[tuple[str, str, str]]
    effort: dict[str, tuple[datetime, datetime]]
    gap: timedelta = GAP

    def write_csv(self, path: Path | str) -> None:
        """Write the table under camtrapR's names, and beside it a list of any undated photos."""
        path = Path(path)
        rows = [(*d[:5], "yes" if d.checked else "no", d.file) for d in self.detections]
        _write(path, [_COLUMNS, *rows])
        if path.suffix and (self.undated or undated_path(path).exists()):
            _write(undated_path(path), [("Station", "Species", "File"), *self.undated])

    def tables(self) -> list[ResultTable]:
        """Detections by camera and species, and each camera's effort."""
        counts = Counter(d[:2] for d in self.detections)
        checked = Counter(d[:2] for d in self.detections if d.checked)
        rows = [[*key, f"{count:,}", f"{checked[key]:,}"] for key, count in counts.items()]
        note = f"A detection ends after {self.gap.total_seconds() / 60:g} minutes without a photo."
        if self.undated:
            note += f" {len(self.undated):,} photo(s) have no time, and are in no detection."
        days = [
            [
                camera,
                str(first.date()),
                str(last.date()),
                f"{(last.date() - first.date()).days + 1:,}",
            ]
            for camera, (first, last) in self.effort.items()
        ]
        spans = "From a camera's first photo to its last, so any time that it was off counts too."
        return [
            ResultTable(
                "Detections", ["Camera", "Species", "Detections", "Checked"], rows, note, 2
            ),
            ResultTable("Effort", ["Camera", "First", "Last", "Days"], days, spans),
        ]

    def write_json(self, path: Path) -> None:
        """Write the detections and the undated photos."""
        rows = [d._asdict() | {"start": str(d.start), "end": str(d.end)} for d in self.detections]
        write_json(path, self._config, rows, undated=self.undated)

    def write_report(self, path: Path | str) -> None:
        """Write a page with the `tables` and each species' hours of activity."""
        from .._shared.report import Report

        checked = sum(d.checked for d in self.detections)
        finding = (
            f"{len(self.detections):,} independent detections at {len(self.effort):,} camera(s). "
            f"A person has checked {checked:,} of them."
        )
        about = "A detection that nobody has checked has the model's label."
        report = Report("Records", about, self._config, finding=finding)
        for table in self.tables():
            report.table(table)
        species = Counter(d.species for d in self.detections).most_common(_MOST_PLOTTED)
        if species:
            hours = np.zeros((len(species), 24), int)
            for row, (name, _) in zip(hours, species, strict=True):
                np.add.at(row, [d.start.hour for d in self.detections if d.species == name], 1)
            note = "Detections by the hour on the camera's clock. Each row has its own scale."
            with report.figure("Hours of activity", note, height=0.8 + 0.32 * len(hours)) as figure:
                axes = figure.subplots()
                shares = hours / hours.max(1, keepdims=True)
                axes.imshow(
                    shares, cmap="Blues", vmax=2, aspect="auto", extent=(0, 24, len(hours), 0)
                )
                for row, hour in np.argwhere(hours):
                    axes.text(hour + 0.5, row + 0.5, hours[row, hour], ha="center", va="center")
                axes.set_yticks(np.arange(len(hours)) + 0.5, [name for name, _ in species])
                axes.set(xticks=range(0, 25, 3), xlabel="Hour")
                axes.grid(False)
        report.write(Path(path))

    @property
    def _config(self) -> dict[str, Any]:
        return {"gap_minutes": self.gap.total_seconds() / 60}


def undated_path(path: Path) -> Path:
    return path.with_suffix(f".undated{path.suffix}")


def records_of(
    sightings: Mapping[str, Sighting], known: Knowledge, gap: timedelta = GAP
) -> Records:
    photos = defaultdict(list)  # by camera and species: the time, the path, and if it is checked
    times: dict[str, list[datetime]] = defaultdict(list)
    undated = []
    for key, photo in sightings.items():
        time = time_of(photo.taken)
        times[photo.camera] += [time] if time else []
        for species, checked in _species(known, key, photo.subjects).items():
            if time:
                photos[photo.camera, species].append((time, photo.item, checked))
            else:
                undated.append((photo.camera, species, photo.item))
    detections = [
        Detection(*key, run[0][0], len(run), run[-1][0], any(c for _, _, c in run), run[0][1])
        for key in sorted(photos)
        for run in _runs(sorted(photos[key]), gap)
    ]
    effort = {camera: (min(own), max(own)) for camera, own in sorted(times.items()) if own}
    return Records(detections, undated, effort, gap)


def _species(known: Knowledge, photo: str, subjects: dict[str, str]) -> dict[str, bool]:
    """Each species in a photo, and whether it is checked. A check counts from whenever it came."""
    examples, found = known.examples, dict[str, bool]()
    for key, label in ({photo: ""} if photo in examples else subjects).items():
        name = examples[key].name if key in examples else label
        found[name] = found.get(name, False) or key in examples
    found.pop(EMPTY_NAME, None)
    return found


def _runs(photos: list[tuple[datetime, str, bool]], gap: timedelta) -> Iterator[list[Any]]:
    start = 0
    for i in range(1, len(photos) + 1):
        if i == len(photos) or photos[i][0] - photos[i - 1][0] >= gap:
            yield photos[start:i]
            start = i


def _write(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with atomic_write(path) as file:
        file.writelines(csv_line(row).encode(errors="surrogateescape") for row in rows)
