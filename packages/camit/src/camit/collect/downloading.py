"""``camit download``: fetches the photos that are known only by URL."""

import asyncio
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.results import ResultTable
from .._shared.vision.images import UnreadableImage, decode
from ..catalog import Catalog, open_catalog
from ..judging import judge
from ..listing import Listing, by_class_and_year
from .fetching import PRIVATE, Failure, Fetcher

# MD5 of the picture that Flickr serves for a removed photo.
PLACEHOLDERS = {"880a7a58e05d3e83797f27573bb6d35c"}
_LEAST_SIDE = 8  # anything smaller is a tracking pixel or a spacer
_COMMIT_SECONDS = 1.0


def download(dataset: str | Path, *, allow_private: bool = False, connections: int = 32) -> Listing:
    """Fetch what is missing or worth retrying, and report the coverage by class and year."""
    fetcher = Fetcher(connections=connections, allow_private=allow_private)
    with open_catalog(Path(dataset), write=True) as catalog:
        total = catalog.one(
            "SELECT count(*) FROM photos WHERE fetch IN ('wanted', 'retry', 'done')"
        )
        if not catalog.one("SELECT 1 FROM photos WHERE fetch IS NOT NULL"):
            raise InputError(f"{dataset} has no photo to download. Import URLs, or collect some.")
        catalog.begin_stage("download", {})
        catalog.commit("download")
        finished: list[tuple[str, str | None, int]] = []
        saved = time.monotonic()

        def save() -> None:
            nonlocal saved
            catalog.database.executemany(
                "UPDATE photos SET fetch = ?, fetch_problem = ? WHERE id = ?", finished
            )
            judge(catalog.database, catalog.settings, [row[2] for row in finished])
            catalog.commit("download")
            finished.clear()
            saved = time.monotonic()

        def missing() -> Iterator[tuple[int, str, Path]]:
            for key, url, path, state in catalog.pages(
                "SELECT id, url, path, fetch FROM photos WHERE id > ? "
                "AND fetch IN ('wanted', 'retry', 'done') ORDER BY id"
            ):
                if state == "done" and (catalog.folder / path).exists():
                    advance(1)
                elif not (catalog.folder / path).resolve().is_relative_to(photos):
                    raise InputError(f"The catalogue puts a download outside its folder: {path}.")
                else:
                    yield key, url, catalog.folder / path

        async def fetch(photo: tuple[int, str, Path]) -> None:
            key, url, path = photo
            try:
                if not _is_whole(path):  # a killed run may have stored it and not recorded it
                    await asyncio.to_thread(_store, await fetcher.get(url), path)
                finished.append(("done", None, key))
            except Failure as failure:
                finished.append((failure.state, str(failure), key))
            advance(1)
            if time.monotonic() - saved > _COMMIT_SECONDS:
                save()

        photos = (catalog.folder / "photos").resolve()
        with progress("Downloading", total) as advance:
            try:
                fetcher.each(missing(), fetch)
            finally:
                save()
        return _coverage(catalog, {"dataset": dataset, "connections": connections})


def _check(data: bytes) -> None:
    if hashlib.md5(data, usedforsecurity=False).hexdigest() in PLACEHOLDERS:
        raise Failure("gone", "a placeholder")
    try:
        # At a reduced scale, which still reads every byte.
        image = decode(data, "", min_side=32)
    except UnreadableImage as error:
        reason = error.reason.partition(" (")[0]
        raise Failure("retry" if "truncated" in reason else "refused", reason) from None
    if min(image.size) < _LEAST_SIDE:
        raise Failure("gone", "a placeholder")


def _is_whole(path: Path) -> bool:
    try:
        _check(path.read_bytes())
    except (Failure, FileNotFoundError):
        return False
    return True


def _store(data: bytes, path: Path) -> None:
    _check(data)
    path.parent.mkdir(parents=True, exist_ok=True)
    # One name for each photo, so that a rerun replaces what a killed run left.
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def _coverage(catalog: Catalog, config: dict[str, object]) -> Listing:
    cells = catalog.execute(
        "SELECT label, year, count(DISTINCT iif(fetch = 'done', photo, NULL)), "
        "count(DISTINCT photo) "
        "FROM boxes JOIN photos ON photos.id = photo WHERE fetch IS NOT NULL GROUP BY 1, 2"
    ).fetchall()
    outcomes = catalog.execute(
        "SELECT fetch, coalesce(fetch_problem, ''), count(*), iif(fetch = 'done', '', min(url)) "
        "FROM photos WHERE fetch IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 3 DESC"
    ).fetchall()
    if [row[1] for row in outcomes] == [PRIVATE]:
        raise InputError(f"Every photo is at {PRIVATE}.")
    failed = catalog.execute(
        "SELECT url, fetch, fetch_problem FROM photos WHERE fetch <> 'done' LIMIT 10000"
    )
    tables = [
        by_class_and_year("Downloaded/wanted", {(c, y): f"{n}/{of}" for c, y, n, of in cells}),
        ResultTable(
            "Outcomes",
            ["State", "Reason", "For example", "Photos"],
            [[state, reason, url[:80], f"{n:,}"] for state, reason, n, url in outcomes],
            "Run the command again for those to retry." * any(r[0] == "retry" for r in outcomes),
            labels=3,
        ),
    ]
    results = [dict(zip(("label", "year", "downloaded", "wanted"), c, strict=True)) for c in cells]
    more = {"failed": [dict(zip(("url", "state", "reason"), row, strict=True)) for row in failed]}
    return Listing(tables, config, results, more)
