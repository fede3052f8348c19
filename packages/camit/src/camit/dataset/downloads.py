"""Which photos are still to be fetched, and how each attempt ended."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypedDict

from .boxes import JOINED
from .catalog import Catalog

_WORTH_A_LOOK = "fetch IN ('wanted', 'retry', 'done')"


class Download(NamedTuple):
    """`state` is ``wanted``, ``retry`` or ``done``. `path` starts at the data set's folder."""

    photo: int
    url: str
    path: str
    state: str


class Attempt(NamedTuple):
    """`state` is ``done``, ``retry``, ``gone`` or ``refused``."""

    photo: int
    state: str
    problem: str | None = None


class Outcome(NamedTuple):
    """The photos that are in one state for one reason."""

    state: str
    reason: str
    photos: int
    example: str


class Coverage(TypedDict):
    """The photos of one class and year that are known by URL."""

    label: str | None
    year: int
    downloaded: int
    wanted: int


def has_urls(catalog: Catalog) -> bool:
    return bool(catalog.one("SELECT 1 FROM photos WHERE fetch IS NOT NULL"))


def count_downloads(catalog: Catalog) -> int:
    return int(catalog.one(f"SELECT count(*) FROM photos WHERE {_WORTH_A_LOOK}"))


def downloads(catalog: Catalog) -> Iterator[Download]:
    """All that are not gone or refused. One that is done may have lost its file."""
    rows = catalog.pages(
        f"SELECT id, url, path, fetch FROM photos WHERE id > ? AND {_WORTH_A_LOOK} ORDER BY id"
    )
    return (Download(*row) for row in rows)


def store_attempts(catalog: Catalog, attempts: Iterable[Attempt]) -> None:
    catalog.execute_many("UPDATE photos SET fetch = ?2, fetch_problem = ?3 WHERE id = ?1", attempts)


def coverage(catalog: Catalog) -> list[Coverage]:
    rows = catalog.execute(
        f"""SELECT label, year,
               count(DISTINCT iif(fetch = 'done', photo, NULL)), count(DISTINCT photo)
        FROM {JOINED} WHERE fetch IS NOT NULL GROUP BY label, year"""
    )
    return [
        Coverage(label=label, year=year, downloaded=downloaded, wanted=wanted)
        for label, year, downloaded, wanted in rows
    ]


def outcomes(catalog: Catalog) -> list[Outcome]:
    rows = catalog.execute(
        """SELECT fetch, coalesce(fetch_problem, ''), count(*), iif(fetch = 'done', '', min(url))
        FROM photos WHERE fetch IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 3 DESC"""
    )
    return [Outcome(*row) for row in rows]


def failed(catalog: Catalog, limit: int) -> list[dict[str, str]]:
    rows = catalog.execute(
        "SELECT url, fetch, fetch_problem FROM photos WHERE fetch <> 'done' LIMIT ?", [limit]
    )
    return [{"url": url, "state": state, "reason": reason} for url, state, reason in rows]
