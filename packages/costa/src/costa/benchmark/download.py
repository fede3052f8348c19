"""Fetches a data set's archives: resumably, verified by checksum, and unpacked safely."""

import hashlib
import http.client
import shutil
import tarfile
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.state import locked

ATTEMPTS = 4
WAIT_SECONDS = 1.0
_MB = 2**20


class Archive(NamedTuple):
    """A tar file, its MD5 or SHA-256, and the folder below the data root to unpack it in."""

    url: str
    checksum: str
    into: str = ""


def install(archives: Sequence[Archive], root: Path, folder: str) -> None:
    """Make ``root / folder``. It appears only once every archive is whole and unpacked."""
    work = root / ".downloads" / folder.replace("/", "-")
    with locked(work):
        files = [fetch(archive, work) for archive in archives]
        staging = work / "unpacked"
        shutil.rmtree(staging, ignore_errors=True)
        for archive, file in zip(archives, files, strict=True):
            say(f"Unpacking {file.name}")
            unpack(file, staging / archive.into)
        if not (staging / folder).is_dir():
            raise InputError(f"The download holds no {folder}. Its files are in {staging}.")
        (root / folder).parent.mkdir(parents=True, exist_ok=True)
        (staging / folder).rename(root / folder)
        shutil.rmtree(work)


def fetch(archive: Archive, folder: Path) -> Path:
    """Download into `folder`, going on from where an earlier try stopped."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / archive.url.rpartition("/")[2]
    path.touch()
    if _verified(path, archive.checksum):
        return path
    failures = 0
    while True:
        before = path.stat().st_size
        try:
            _continue(archive.url, path)
            break
        except (
            urllib.error.URLError,
            http.client.HTTPException,
            ConnectionError,
            TimeoutError,
        ) as e:
            status = getattr(e, "code", 500)
            if status == 416:  # nothing is left to fetch
                break
            failures = 0 if path.stat().st_size > before else failures + 1
            if failures >= ATTEMPTS or (status < 500 and status != 429):
                raise InputError(
                    f"Cannot download {archive.url} ({getattr(e, 'reason', e)}). "
                    f"Run again to resume, or save the file as {path} yourself and run again."
                ) from None
            time.sleep(WAIT_SECONDS * failures)
    if not _verified(path, archive.checksum):
        path.unlink()
        raise InputError(f"{archive.url} does not match its checksum. Run again to start afresh.")
    return path


def _verified(path: Path, checksum: str) -> bool:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "md5" if len(checksum) == 32 else "sha256")
    return digest.hexdigest() == checksum


def _continue(url: str, path: Path) -> None:
    have = path.stat().st_size
    headers = {"User-Agent": "costa", **({"Range": f"bytes={have}-"} if have else {})}
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=30) as reply:
        expected, received = int(reply.headers.get("Content-Length", 0)), 0
        mode = "ab" if reply.status == 206 else "wb"  # a server may ignore the range
        with path.open(mode) as file, progress(f"{path.name}, MB", expected // _MB) as advance:
            while chunk := reply.read(_MB):
                received += file.write(chunk)
                advance(1)
    if received < expected:
        raise ConnectionError("the connection was cut")


def unpack(file: Path, folder: Path) -> None:
    """Extract files and folders, refusing any that would land outside `folder`."""
    try:
        with tarfile.open(file) as archive:
            # Member by member, since extractall has no safe filter before Python 3.11.4.
            for member in (member for member in archive if member.isfile() or member.isdir()):
                target = (folder / member.name.lstrip("/")).resolve()
                if not target.is_relative_to(folder.resolve()):
                    raise tarfile.TarError(f"{member.name!r} would land outside the destination")
                (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
                if content := archive.extractfile(member):
                    with content, target.open("wb") as copy:
                        shutil.copyfileobj(content, copy)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"Refused to unpack {file} ({error}).") from None
