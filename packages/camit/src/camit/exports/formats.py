"""Each writer fills a folder as the pictures come, and gives the files that hold the records."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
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
    """Crops in ``<split>/<class>/``, as image-folder loaders take them, and a manifest."""
    with (folder / "manifest.csv").open("w", encoding="utf-8", newline="") as manifest:
        manifest.write(csv_line(["path", *_COLUMNS]))
        for picture in pictures:
            box, row = picture.boxes[0], _row(picture)
            place = (
                f"{box.split or UNSPLIT}/{distinct_name(box.label)}" if box.label else "unlabelled"
            )
            _put(folder / (path := f"{place}/{box.year}-{picture.name}"), picture.data)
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


def _split_of(picture: Picture) -> str:
    return next((box.split for box in picture.boxes if box.split), UNSPLIT)


def coco(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """As COCO's own: ``images/<split>/`` and ``annotations/instances_<split>.json``."""
    categories: dict[str, int] = {}
    parts: dict[str, tuple[IO[str], IO[str]]] = {}  # a split's images and boxes, one a line
    with ExitStack() as stack:

        def scratch() -> IO[str]:
            return stack.enter_context(tempfile.TemporaryFile("w+", dir=folder))

        for picture in pictures:
            split, first = _split_of(picture), picture.boxes[0]
            if split not in parts:
                parts[split] = scratch(), scratch()
            images, boxes = parts[split]
            _put(folder / "images" / split / picture.name, picture.data)
            entry = {"id": first.photo, "file_name": picture.name, "year": first.year}
            print(json.dumps(entry | _photo(picture)), file=images)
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
                print(json.dumps(entry), file=boxes)
        (folder / "annotations").mkdir()
        names = {split: f"annotations/instances_{split}.json" for split in sorted(parts)}
        for split, name in names.items():
            _write_coco(folder / name, *parts[split], categories)
    return list(names.values())


def _write_coco(path: Path, images: IO[str], boxes: IO[str], categories: dict[str, int]) -> None:
    with path.open("w") as file:
        file.write('{"info": {"description": "Exported by camit"}')
        for key, lines in (("images", images), ("annotations", boxes)):
            lines.seek(0)
            file.write(f', "{key}": [\n')
            file.writelines(f",{line}" if i else line for i, line in enumerate(lines))
            file.write("]")
        listed = json.dumps([{"id": key, "name": name} for name, key in categories.items()])
        file.write(f', "categories": {listed}}}\n')


def yolo(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """``images/<split>/``, ``labels/<split>/`` and ``data.yaml``; a manifest has the rest."""
    import yaml

    classes: dict[str, int] = {}
    splits = set()
    with (folder / "manifest.csv").open("w", encoding="utf-8", newline="") as manifest:
        manifest.write(csv_line(["path", "width", "height", "x1", "y1", "x2", "y2", *_COLUMNS]))
        for picture in pictures:
            split = _split_of(picture)
            splits.add(split)
            path = f"images/{split}/{picture.name}"
            _put(folder / path, picture.data)
            width, height = picture.size
            lines = ""
            for i, (box, fields) in enumerate(zip(picture.boxes, picture.fields, strict=True)):
                x, y, w, h = _extent(picture, i)
                row = {**_row(picture), **fields}
                corners = [f"{value:.3f}" for value in (x, y, x + w, y + h)]
                manifest.write(
                    csv_line([path, width, height, *corners, *(row[c] for c in _COLUMNS)])
                )
                if box.label:
                    shares = ((x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
                    number = classes.setdefault(box.label, len(classes))
                    lines += f"{number} {' '.join(f'{share:.6f}' for share in shares)}\n"
            _put((folder / "labels" / split / picture.name).with_suffix(".txt"), lines.encode())
    train, val = (name if name in splits else UNSPLIT for name in ("train", "test"))
    data = {"train": f"images/{train}", "val": f"images/{val}", "names": list(classes)}
    (folder / "data.yaml").write_text(yaml.safe_dump(data, allow_unicode=True), "utf-8")
    return ["manifest.csv"]


def camit(pictures: Iterable[Picture], folder: Path) -> list[str]:
    """As published: ``<split>_blurred/<year>/<id>.jpg`` and ``<split>_annotations.json``."""
    files: dict[str, IO[str]] = {}
    with ExitStack() as stack:
        for picture in pictures:
            year = picture.boxes[0].year
            split = _split_of(picture)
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
