"""``camit download``: fetches the photos that are known only by URL."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

from .._shared.console import progress
from .._shared.errors import InputError, argument
from .._shared.results import ResultTable
from .._shared.vision.images import UnreadableImage, decode
from ..dataset.boxes import JOINED
from ..dataset.catalog import Catalog
from ..dataset.rules import judge
from ..listing import Listing, by_class_and_year
from ..pipeline.opening import open_catalog
from .fetching import PRIVATE, UNCHECKED, Failure, Fetcher

# MD5 of the picture that Flickr serves for a removed photo.
PLACEHOLDERS = {"880a7a58e05d3e83797f27573bb6d35c"}
_WORTH_A_LOOK = "fetch IN ('wanted', 'retry', 'done')"  # one that is done may have lost its file
_LEAST_SIDE = 8  # anything smaller is a tracking pixel or a spacer
_COMMIT_SECONDS = 1.0
_LISTED_FAILURES = 10_000


class Download(NamedTuple):
    """`state` is ``wanted``, ``retry`` or ``done``. `path` starts at the data set's folder."""

    photo: int
    url: str
    path: str
    state: str


class Coverage(TypedDict):
    """The photos of one class and year that are known by URL."""

    label: str | None
    year: int
    downloaded: int
    wanted: int


def download(
    dataset: str | Path, *, allow_private: bool = False, connections: int = 32
) -> Listing[Coverage]:
    """Fetch the photos that are known by URL. A rerun fetches only what is missing.

    Args:
        dataset: The data set's folder.
        allow_private: Also fetch from this machine and its local network.
        connections: The most at once to one host.

    Returns:
        How many photos of each class and year are downloaded. ``more["failed"]`` has the address,
        the state and the reason of those that are not.

    Examples:
        >>> import camit
        >>> from pathlib import Path
        >>> _ = Path("urls.csv").write_text("url,label,year\\nftp://example.org/a.jpg,van,2015")
        >>> _ = camit.import_photos("ds", "urls.csv")
        >>> done = camit.download("ds")
        >>> done.results
        [{'label': 'van', 'year': 2015, 'downloaded': 0, 'wanted': 1}]
        >>> done.more["failed"][0]["reason"]
        'not an http or https address'
    """
    fetcher = Fetcher(connections=connections, allow_private=allow_private)
    with open_catalog(dataset, write=True) as catalog:
        if not catalog.one("SELECT 1 FROM photos WHERE fetch IS NOT NULL"):
            raise InputError(f"{dataset} has no photo to download. Import URLs, or collect some.")
        catalog.begin_stage("download", {})
        catalog.commit("download")
        total = catalog.one(f"SELECT count(*) FROM photos WHERE {_WORTH_A_LOOK}")
        with progress("Downloading", total) as advance:
            run = _Run(catalog, fetcher, advance)
            try:
                fetcher.each(run.missing(), run.fetch)
            finally:
                run.save()
        return _coverage(catalog, {"dataset": dataset, "connections": connections})


class _Run:
    """Fetches photos, and commits how that went about once a second."""

    def __init__(self, catalog: Catalog, fetcher: Fetcher, advance: Callable[[int], None]) -> None:
        self.catalog = catalog
        self.fetcher = fetcher
        self.advance = advance
        self.unsaved: list[tuple[int, str, str | None]] = []  # each photo, its state and why
        self.saved_at = time.monotonic()

    def missing(self) -> Iterator[Download]:
        home = (self.catalog.folder / "photos").resolve()
        query = (
            f"SELECT id, url, path, fetch FROM photos WHERE id > ? AND {_WORTH_A_LOOK} ORDER BY id"
        )
        for photo in map(Download._make, self.catalog.pages(query)):
            path = self.catalog.folder / photo.path
            if photo.state == "done" and path.exists():
                self.advance(1)
            elif path.resolve().is_relative_to(home):
                yield photo
            else:
                raise InputError(f"The catalogue puts a download outside its folder: {photo.path}.")

    async def fetch(self, photo: Download) -> None:
        path = self.catalog.folder / photo.path
        try:
            if not _is_whole(path):  # a killed run may have stored it and not recorded it
                await asyncio.to_thread(_store, await self.fetcher.get(photo.url), path)
            self.unsaved.append((photo.photo, "done", None))
        except Failure as failure:
            self.unsaved.append((photo.photo, failure.state, str(failure)))
        self.advance(1)
        if time.monotonic() - self.saved_at > _COMMIT_SECONDS:
            self.save()

    def save(self) -> None:
        update = "UPDATE photos SET fetch = ?2, fetch_problem = ?3 WHERE id = ?1"
        self.catalog.execute_many(update, self.unsaved)
        judge(self.catalog, [photo for photo, _, _ in self.unsaved])
        self.catalog.commit("download")
        self.unsaved.clear()
        self.saved_at = time.monotonic()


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


def _coverage(catalog: Catalog, config: dict[str, object]) -> Listing[Coverage]:
    outcomes = catalog.execute(
        """SELECT fetch, coalesce(fetch_problem, ''), iif(fetch = 'done', '', min(url)), count(*)
        FROM photos WHERE fetch IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 4 DESC"""
    ).fetchall()
    reasons = {reason for _, reason, _, _ in outcomes}
    if reasons == {PRIVATE}:
        raise InputError(
            f"Every photo is at {PRIVATE}. Give {argument('allow_private')} to fetch them."
        )
    note = ""
    if any(state == "retry" for state, *_ in outcomes):
        note = "Run the command again for those to retry."
    if PRIVATE in reasons:
        note += " Private addresses need --allow-private."
    if UNCHECKED in reasons:
        note += " A name that cannot be looked up here may be private, and needs --allow-private."
    cells = [
        Coverage(label=label, year=year, downloaded=downloaded, wanted=wanted)
        for label, year, downloaded, wanted in catalog.execute(
            f"""SELECT label, year,
                   count(DISTINCT iif(fetch = 'done', photo, NULL)), count(DISTINCT photo)
            FROM {JOINED} WHERE fetch IS NOT NULL GROUP BY label, year"""
        )
    ]
    shares = {(c["label"], c["year"]): f"{c['downloaded']}/{c['wanted']}" for c in cells}
    rows = [[state, reason, url[:80], f"{count:,}"] for state, reason, url, count in outcomes]
    tables = [
        by_class_and_year("Downloaded/wanted", shares),
        ResultTable("Outcomes", ["State", "Reason", "For example", "Photos"], rows, note, labels=3),
    ]
    done = sum(count for state, _, _, count in outcomes if state == "done")
    summary = f"{done:,} of {sum(count for *_, count in outcomes):,} photos are downloaded."
    failed = catalog.execute(
        "SELECT url, fetch, fetch_problem FROM photos WHERE fetch <> 'done' LIMIT ?",
        [_LISTED_FAILURES],
    )
    more = {"failed": [{"url": url, "state": state, "reason": why} for url, state, why in failed]}
    return Listing(tables, config, cells, more, summary=summary)
