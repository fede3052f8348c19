"""Replaces ``labels.csv`` without losing the earlier file, or a user's edits to it."""

import hashlib
import shutil
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from ..._shared.console import say
from ..._shared.errors import argument
from ..._shared.state import instead_of, unused
from ..labels import Label, boxes_path, write_labels


class LabelsFile:
    """The output of one run. Rows are written as they come, and once more at the end.

    The earlier file is hidden meanwhile, and comes back if the disk fills up. A hidden digest of
    what costa wrote tells the next run whether the user has edited the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_pipe = str(path) == "-" or (path.exists() and not path.is_file())
        self._file: IO[bytes] | None = None
        self._is_whole = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._file is None or self._file is sys.stdout.buffer:
            return
        with suppress(OSError):  # every batch was flushed, so this has been raised already
            self._file.close()
        if self.is_pipe:
            return
        earlier = _hidden(self.path, "earlier")
        if self._is_whole:
            earlier.unlink(missing_ok=True)
        elif isinstance(error, OSError) and earlier.exists():
            earlier.replace(self.path.resolve())
        _record_digest(self.path)

    def add_rows(self, header: bytes, rows: list[bytes]) -> None:
        """The file is opened only now, so that a run which fails early leaves the old labels."""
        if self._file is None:
            self._file = self._open()
            self._file.write(header)
        self._file.writelines(rows)
        self._file.flush()

    def finish(self, labels: list[Label], top: int) -> None:
        """Write all rows, with the columns that are known only at the end."""
        if self.is_pipe:
            if self._file is None:  # a pipe cannot be written twice
                write_labels(labels, self.path, top)
            return
        if self._file:
            self._file.close()
        is_boxed = any(label.boxes is not None for label in labels)
        if is_boxed:
            _keep_if_edited(boxes_path(self.path))
        write_labels(labels, self.path, top)
        self._is_whole = True
        if is_boxed:
            _record_digest(boxes_path(self.path))

    def replace(self, labels: list[Label], top: int) -> None:
        """Write all rows, where none came before."""
        self.add_rows(b"", [])
        self.finish(labels, top)

    def _open(self) -> IO[bytes]:
        if self.is_pipe:
            return sys.stdout.buffer if str(self.path) == "-" else self.path.open("wb")
        _keep_if_edited(self.path)
        try:
            return self._replace()
        except PermissionError:
            self.path = instead_of(self.path)
            return self._replace()

    def _replace(self) -> IO[bytes]:
        earlier = _hidden(self.path, "earlier")
        if self.path.is_file():
            say(f"Replacing {self.path} with a row for each image of this run.")
            if not earlier.exists():  # else the run that wrote this file did not finish
                self.path.resolve().replace(earlier)
        _hidden(self.path, "sha256").unlink(missing_ok=True)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        file = self.path.open("wb")
        with suppress(OSError):  # a file that is private stays so
            shutil.copymode(earlier, self.path)
        return file


def _hidden(path: Path, suffix: str) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.{suffix}")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record_digest(path: Path) -> None:
    with suppress(OSError):  # the labels matter more
        _hidden(path, "sha256").write_text(_digest(path))


def _keep_if_edited(path: Path) -> None:
    record = _hidden(path, "sha256")
    if not (path.is_file() and record.is_file()) or record.read_text() in ("", _digest(path)):
        return
    kept = unused(path.with_stem(f"{path.stem}.edited"))
    shutil.copy2(path, kept)
    warnings.warn(
        f"{path} was edited, so that version is kept as {kept}. "
        f"To learn from your edits, give it as {argument('corrections')}.",
        stacklevel=2,
    )
