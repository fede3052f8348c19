"""A series is a folder with an encoder for each year, each in a folder named for its year."""

import re
import warnings
from itertools import groupby
from pathlib import Path

from .._shared.vision.checkpoint import training_record
from ..dataset.boxes import FOR_TESTING, boxes
from ..dataset.catalog import Catalog
from ..training.crops import digest


def yearly_encoders(name: str) -> dict[int, str]:
    """Each year's encoder; empty if `name` is not a series."""
    folder = Path(name).expanduser()
    found = sorted(folder.iterdir()) if name and folder.is_dir() else []
    return {int(p.name): str(p) for p in found if re.fullmatch(r"\d{4}", p.name) and p.is_dir()}


def split_digests(catalog: Catalog) -> dict[str, str]:
    """For each year, a digest of which boxes are for testing."""
    tested = sorted(
        (box._replace(label="") for box in boxes(catalog, FOR_TESTING)),
        key=lambda box: (box.year, box.crop.path.name, box.crop.corners or ()),
    )
    return {str(year): digest(own) for year, own in groupby(tested, lambda box: box.year)}


def trained_under(encoder: str) -> dict[str, str] | None:
    """The split digests of an encoder, or of the last of a series, if it was trained here."""
    return training_record(Path([encoder, *yearly_encoders(encoder).values()][-1])).get("tested")


def warn_if_split_changed(model: str, then: dict[str, str] | None, catalog: Catalog) -> None:
    """A model that was trained under another split may have seen these test crops."""
    if then:
        now = split_digests(catalog)
        if any(year in now and now[year] != then[year] for year in then):
            warnings.warn(
                f"{model} was trained under another split. If that was on these photos, it has "
                "seen test crops and its scores are too high.",
                stacklevel=2,
            )
