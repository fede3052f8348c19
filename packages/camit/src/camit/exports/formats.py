"""Each writer fills a folder as the pictures come, and gives the files that hold the records."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

from .._shared.filenames import distinct_name
from .._shared.tables import csv_line
from ..dataset.boxes import CREDIT
from .rows import Picture

UNSPLIT = "unsplit"
_COLUMNS = ("label", "year", "group", "split", "labelled_by", *CREDIT, "faces")
_SHARD_BYTES, _GROUP_ROWS = 500_000_000, 128


def _row(picture: Picture) -> dict[str, Any]:
    """An empty list of faces says that none is left to blur."""
    return {**picture.fields[0], "faces": "[]" if picture.searched else None}


def _put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def parquet(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """Crops inside ``data/<split>-<n>.parquet``, as Hugging Face `datasets` loads them."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    image = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    schema = pa.schema(
        [
            ("image", image),
            *((name, pa.int32() if name == "year" else pa.string()) for name in _COLUMNS),
        ],
        {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})},
    )
    (folder / "data").mkdir()
    waiting: dict[str, list[dict[str, Any]]] = {}
    written: dict[str, int] = {}
    writers: dict[str, Any] = {}
    with ExitStack() as stack:

        def flush(split: str) -> None:
            table = pa.Table.from_pylist(waiting.pop(split), schema)
            name = f"data/{split}-{written.setdefault(split, 0) // _SHARD_BYTES:05}.parquet"
            if name not in writers:
                writers[name] = stack.enter_context(ParquetWriter(folder / name, schema))
            writers[name].write_table(table)
            written[split] += table.nbytes

        for picture in pictures:
            split = picture.boxes[0].split or UNSPLIT
            waiting.setdefault(split, []).append(
                {"image": {"bytes": picture.data, "path": picture.name}, **_row(picture)}
            )
            if len(waiting[split]) == _GROUP_ROWS:
                flush(split)
        for split in list(waiting):
            flush(split)
    return sorted(writers)


def folders(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """Crops in ``<split>/<class>/<year>/``, and a manifest."""
    with (folder / "manifest.csv").open("w", encoding="utf-8", newline="") as manifest:
        manifest.write(csv_line(["path", *_COLUMNS]))
        for picture in pictures:
            box, row = picture.boxes[0], _row(picture)
            place = (
                f"{box.split or UNSPLIT}/{distinct_name(box.label)}" if box.label else "unlabelled"
            )
            _put(folder / (path := f"{place}/{box.year}/{picture.name}"), picture.data)
            manifest.write(csv_line([path, *(row[name] for name in _COLUMNS)]))
    return ["manifest.csv"]


def _photo(picture: Picture) -> dict[str, Any]:
    given = {key: value for key in ("group", *CREDIT) if (value := picture.fields[0][key])}
    faces: dict[str, Any] = {"faces": []} if picture.searched else {}
    return {"width": picture.size[0], "height": picture.size[1], **given, **faces}


def _extent(picture: Picture, i: int) -> tuple[float, float, float, float]:
    """A box's left, top, width and height."""
    x1, y1, x2, y2 = picture.boxes[i].crop.corners or (0, 0, *picture.size)
    return x1, y1, round(x2 - x1, 3), round(y2 - y1, 3)


def coco(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """Whole photos in ``images/``, and ``annotations.json``, where each box names its split."""
    categories: dict[str, int] = {}
    notes = folder / "boxes.tmp"
    with (folder / "annotations.json").open("w") as file, notes.open("w+") as boxes:
        file.write('{"info": {"description": "Exported by camit"}, "images": [')
        for number, picture in enumerate(pictures):
            first, path = picture.boxes[0], f"images/{picture.boxes[0].year}/{picture.name}"
            _put(folder / path, picture.data)
            entry = {"id": first.photo, "file_name": path, "year": first.year, **_photo(picture)}
            file.write((",\n" if number else "\n") + json.dumps(entry))
            for i, (box, fields) in enumerate(zip(picture.boxes, picture.fields, strict=True)):
                extent = _extent(picture, i)
                entry = {
                    "id": box.id,
                    "image_id": box.photo,
                    "category_id": categories.setdefault(
                        box.label or "unknown", len(categories) + 1
                    ),
                    "bbox": extent,
                    "area": extent[2] * extent[3],
                    "iscrowd": 0,
                    **{key: fields[key] for key in ("split", "labelled_by")},
                }
                boxes.write((",\n" if number or i else "\n") + json.dumps(entry))
        boxes.seek(0)
        names = json.dumps([{"id": key, "name": name} for name, key in categories.items()])
        file.writelines(chain(['], "annotations": ['], boxes, [f'], "categories": {names}}}\n']))
    notes.unlink()
    return ["annotations.json"]


def camit(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """As published: ``<split>_blurred/<year>/<id>.jpg`` and ``<split>_annotations.json``."""
    files: dict[str, IO[str]] = {}
    with ExitStack() as stack:
        for picture in pictures:
            year, split = (
                picture.boxes[0].year,
                next((b.split for b in picture.boxes if b.split), UNSPLIT),
            )
            _put(folder / f"{split}_blurred/{year}/{picture.name}", picture.data)
            boxes = [
                {
                    "bbox": [x + w / 2, y + h / 2, w, h],
                    "class": fields["label"] or "unknown",
                    "labelled_by": fields["labelled_by"],
                }
                for i, fields in enumerate(picture.fields)
                for x, y, w, h in [_extent(picture, i)]
            ]
            opening = ",\n" if (name := f"{split}_annotations.json") in files else "{"
            if name not in files:
                files[name] = stack.enter_context((folder / name).open("w"))
            entry = {"time": str(year), "boxes": boxes, **_photo(picture)}
            files[name].write(f'{opening}"{Path(picture.name).stem}": {json.dumps(entry)}')
        for file in files.values():
            file.write("}\n")
    return sorted(files)
