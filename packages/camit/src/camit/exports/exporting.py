"""``camit export``."""

import json
from pathlib import Path

from .._shared.errors import InputError, choose
from .._shared.state import atomic_folder
from ..catalog import open_catalog
from ..collect.importing import EXPORT_FILE, EXPORT_VERSION
from ..filter.faces import find_faces
from ..listing import Listing
from . import formats
from .card import Card
from .rows import pictures

FORMATS = {
    writer.__name__: writer
    for writer in (formats.parquet, formats.folders, formats.coco, formats.camit)
}


def export(
    dataset: str | Path, out: str | Path, *, format: str = "parquet", keep_faces: bool = False
) -> Listing:
    """Write the kept boxes and a data card to a new folder, which appears whole or not at all.

    Photos that have not been searched for faces are searched first, unless `keep_faces`.
    """
    write, out, card = choose(FORMATS, format, "format"), Path(out), Card()
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{out} exists already. Name a new folder.")
    if not keep_faces:
        find_faces(Path(dataset))
    with open_catalog(Path(dataset)) as catalog, atomic_folder(out) as draft:
        found = pictures(
            catalog, whole=write in (formats.coco, formats.camit), only_jpeg=write is formats.camit
        )
        files = write(card.counting(found), draft)
        if not card.cells:
            raise InputError(
                f"{dataset} has no kept, readable photo. See `camit status {dataset}`."
            )
        (draft / "README.md").write_text(card.text(write.__name__), "utf-8")
        (draft / EXPORT_FILE).write_text(
            json.dumps({"version": EXPORT_VERSION, "files": files}), "utf-8"
        )
    results = [{"split": split, "boxes": n} for split, n in card.counts["split"].items()]
    table = card.table("split", "Exported", f"The data card is {out / 'README.md'}.")
    return Listing([table], {"dataset": dataset, "out": out, "format": write.__name__}, results)
