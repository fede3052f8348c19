"""``camit export``."""

import json
import warnings
from pathlib import Path
from typing import TypedDict

from .._shared.errors import InputError, choose
from .._shared.shell import command_line
from .._shared.state import atomic_folder
from ..collect.folders import EXPORT_FILE, EXPORT_VERSION
from ..dataset.verdicts import disputes
from ..listing import Listing
from ..pipeline.building import find_faces
from ..pipeline.opening import open_catalog
from . import formats
from .card import Card
from .rows import pictures

FORMATS = {
    writer.__name__: writer
    for writer in (formats.parquet, formats.folders, formats.coco, formats.yolo, formats.camit)
}


class Exported(TypedDict):
    """The number of boxes that were written for ``train``, ``test`` or ``unsplit``."""

    split: str
    boxes: int


def export(
    dataset: str | Path, out: str | Path, *, format: str = "parquet", keep_faces: bool = False
) -> Listing[Exported]:
    """Write the kept boxes and a data card to a new folder, which appears whole or not at all.

    Args:
        dataset: The data set's folder.
        out: A folder that is empty or does not exist.
        format: Crops as ``parquet`` or ``folders``; whole photos as ``coco``, ``yolo`` or
            ``camit``.
        keep_faces: Do not first look for faces in the photos that are not searched yet.

    Returns:
        How many boxes were written for each split.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=2, years=[2015]))
        >>> camit.export("ds", "cars-v1", format="folders", keep_faces=True).results
        [{'split': 'unsplit', 'boxes': 10}]
    """
    write = choose(FORMATS, format, "format")
    out = Path(out)
    card = Card()
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{out} exists already. Name a new folder.")
    if not keep_faces:
        find_faces(Path(dataset))
    with open_catalog(Path(dataset)) as catalog, atomic_folder(out) as draft:
        card.disputed = len(disputes(catalog))
        found = pictures(
            catalog,
            whole=write in (formats.coco, formats.yolo, formats.camit),
            only_jpeg=write is formats.camit,
        )
        files = write(card.counting(found), draft)
        if not card.cells:
            raise InputError(
                f"{dataset} has no kept, readable photo. "
                f"See `camit status {command_line(dataset)}`."
            )
        (draft / "README.md").write_text(card.text(write.__name__), "utf-8")
        (draft / EXPORT_FILE).write_text(
            json.dumps({"version": EXPORT_VERSION, "files": files}), "utf-8"
        )
    if card.disputed:
        warnings.warn(f"{card.dispute_note} Settle them in `camit review`.", stacklevel=2)
    results = [Exported(split=split, boxes=n) for split, n in card.counts["split"].items()]
    table = card.table("split", "Exported", f"The data card is {out / 'README.md'}.")
    config = {"dataset": dataset, "out": out, "format": write.__name__}
    summary = f"{card.cells.total():,} boxes were written to {out}."
    return Listing([table], config, results, summary=summary)
