"""``camit collect``: searches Flickr by query and year. The key is ``$FLICKR_API_KEY``."""

import asyncio
import json
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice, product
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from .._shared.console import duration, progress, say
from .._shared.errors import InputError, choose
from .._shared.shell import command_line
from .._shared.tables import parse_year
from .._shared.tables.dates import parse_date
from ..dataset.settings import FILE, Collect
from ..listing import Listing, by_class_and_year
from ..pipeline.opening import open_catalog
from ..services import web
from .records import Record, add

ENDPOINT = "https://api.flickr.com/services/rest/"
CAP = 4000  # a search gives this many results; later pages repeat
_NEARLY = 0.9  # of a page or of the cap, since pages come a little short
PER_PAGE = 500
ATTEMPTS = 5
FIRST_WAIT = 2.0
_THROTTLED_WAITS = 30  # first waits, so a minute, after a 429 that names no pause
_LONGEST_WAIT = 3600  # the quota is by the hour
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=30)
LICENCES = (
    "All rights reserved", "CC BY-NC-SA 2.0", "CC BY-NC 2.0", "CC BY-NC-ND 2.0", "CC BY 2.0",
    "CC BY-SA 2.0", "CC BY-ND 2.0", "No known restrictions", "US government work", "CC0",
    "Public domain mark", "CC BY 4.0", "CC BY-SA 4.0", "CC BY-ND 4.0", "CC BY-NC 4.0",
    "CC BY-NC-SA 4.0", "CC BY-NC-ND 4.0",
)  # fmt: skip
_PASSING_CODES = {0, 10, 105, 106, 201}
_SECOND = timedelta(seconds=1)


class Flickr:
    """Searches, at no more than the settings' rate."""

    def __init__(self, settings: Collect) -> None:
        self._key = os.environ.get("FLICKR_API_KEY", "").strip()
        if not self._key:
            raise InputError(
                "FLICKR_API_KEY is not set. Get a key at flickr.com/services/api and export it."
            )
        self.settings = settings
        ids = {name: str(i) for i, name in enumerate(LICENCES)}
        self.licences = [
            n if n in ids.values() else choose(ids, n, "licence") for n in settings.licences
        ]
        self._next_call = 0.0

    def photos(self, query: str, year: int) -> list[Record]:
        """Up to ``per_query`` distinct photos of that year, the most relevant first."""
        start, end = datetime(year, 1, 1, tzinfo=UTC), datetime(year + 1, 1, 1, tzinfo=UTC)
        seen: set[str] = set()

        def usable() -> Iterator[Record]:
            for photo in self._window(query, start, end - _SECOND, self.settings.per_query):
                if str(photo["id"]) not in seen and (record := self._record(photo, year)):
                    seen.add(str(photo["id"]))
                    yield record

        return list(islice(usable(), self.settings.per_query))

    def _window(self, query: str, start: datetime, end: datetime, want: int) -> Iterator[Any]:
        """Results as they are asked for. A window that meets the cap goes on in its two halves."""
        seen: set[str] = set()
        total = covered = 0  # how many results are promised, and how far the pages have reached
        was_full = True  # the last page that had photos
        for page in count(1):
            reply = self._search(query, start, end, page)
            size = int(reply.get("perpage") or PER_PAGE)
            total = max(total, int(reply.get("total") or 0))
            if page == 1 and min(want, total) > CAP and start < end:
                break
            # Flickr at times gives an empty page in the middle of a search, once or for good.
            # After a short page, it is the end.
            if not reply["photo"] and was_full and (page - 1) * size < total:
                if covered > (page - 2) * size:  # only the first of a row is asked for again
                    reply = self._search(query, start, end, page)
                if not reply["photo"] and page * size < min(total, CAP):
                    continue
            fresh = [photo for photo in reply["photo"] if str(photo["id"]) not in seen]
            seen.update(str(photo["id"]) for photo in fresh)
            yield from fresh
            if fresh:
                covered = (page - 1) * size + len(reply["photo"])
                was_full = len(reply["photo"]) > _NEARLY * size
            # Totals are unreliable, so only the pages themselves say when it is over.
            if page * size >= CAP or not fresh:
                if covered < _NEARLY * CAP or start == end:
                    return
                break
        middle = start + (end - start) // _SECOND // 2 * _SECOND
        halves = ((start, middle), (middle + _SECOND, end))
        # In turn, so that January does not fill the quota.
        yield from _in_turn(self._window(query, *half, want // 2) for half in halves)

    def _search(self, query: str, start: datetime, end: datetime, page: int) -> Any:
        if self.settings.time == "taken":
            dates = {"min_taken_date": f"{start:%F %T}", "max_taken_date": f"{end:%F %T}"}
        else:
            first, last = (str(int(moment.timestamp())) for moment in (start, end))
            dates = {"min_upload_date": first, "max_upload_date": last}
        fields: dict[str, Any] = {
            "method": "flickr.photos.search",
            "api_key": self._key,
            "text": query,
            "sort": "relevance",
            "media": "photos",
            "extras": "date_taken,date_upload,license,owner_name,tags,url_z",
            "per_page": PER_PAGE,
            "page": page,
            "format": "json",
            "nojsoncallback": 1,
            **dates,
            **({"license": ",".join(self.licences)} if self.licences else {}),
        }
        try:
            return web.run(self._call(URL(ENDPOINT).with_query(fields)))
        except web.TransientError as error:
            raise InputError(
                f"Flickr does not answer ({error}). Run the command again later; it resumes."
            ) from None

    async def _call(self, url: URL) -> Any:
        """No message quotes `url`, which holds the key."""

        async def attempt() -> Any:
            await asyncio.sleep(max(0.0, self._next_call - time.monotonic()))
            self._next_call = time.monotonic() + 3600 / self.settings.calls_per_hour
            return self._read(await web.send(client, "GET", url, proxy=web.proxy_for(url)))

        async with web.session(_TIMEOUT) as client:
            return await web.with_retries(
                attempt, attempts=ATTEMPTS, first_wait=FIRST_WAIT, longest_wait=_LONGEST_WAIT
            )

    def _read(self, response: web.Response) -> Any:
        if response.status == 429:
            raise web.TransientError("HTTP 429", response.wait or _THROTTLED_WAITS * FIRST_WAIT)
        if web.is_transient(response.status):
            raise web.TransientError(f"HTTP {response.status}", response.wait)
        if response.status != 200:
            raise InputError(f"Flickr answers HTTP {response.status}. Check FLICKR_API_KEY.")
        try:
            body = json.loads(response.body)
            if body["stat"] == "ok" and all("id" in photo for photo in body["photos"]["photo"]):
                return body["photos"]
            code = int(body["code"])
        except (ValueError, KeyError, TypeError):
            raise web.TransientError("an unreadable reply") from None
        message = str(body.get("message")).replace(self._key, "***")
        if code in _PASSING_CODES:
            raise web.TransientError(message)
        fix = "Renew FLICKR_API_KEY." if code == 100 else "Check [collect] in camit.toml."
        raise InputError(f"Flickr refuses the search: {message} (code {code}). {fix}")

    def _record(self, photo: Any, year: int) -> Record | None:
        """None for a photo with no file, another licence, or no sure date in that year."""
        licence, stamp = str(photo.get("license", "")), str(photo.get("dateupload", ""))
        unsure = (
            str(photo.get("datetakenunknown")) == "1"
            or str(photo.get("datetakengranularity")) == "8"
        )
        taken = None if unsure else str(photo.get("datetaken", ""))
        uploaded = f"{datetime.fromtimestamp(int(stamp), UTC):%F %T}" if stamp.isdecimal() else None
        date = taken if self.settings.time == "taken" else uploaded
        if not photo.get("url_z") or parse_year(date or "") != year:
            return None
        if self.licences and licence not in self.licences:
            return None
        owner = str(photo.get("owner", ""))
        return Record(
            None,
            year,
            group=f"flickr:{owner}",  # one owner's photos often show one car
            url=photo["url_z"],
            owner=f"{photo['ownername']} ({owner})" if photo.get("ownername") else owner,
            licence=dict(zip(map(str, count()), LICENCES, strict=False)).get(licence, licence),
            title=str(photo.get("title", "")) or None,
            tags=str(photo.get("tags", "")) or None,
            taken=taken if parse_year(taken or "") else None,
            uploaded=uploaded,
            date=parse_date(date or ""),
        )


def _in_turn(sources: Iterable[Iterator[Any]]) -> Iterator[Any]:
    waiting = deque(sources)
    while waiting:
        if (item := next(source := waiting.popleft(), None)) is not None:
            yield item
            waiting.append(source)


def collect(dataset: str | Path) -> Listing:
    """Run the searches of the data set's settings that are not finished yet."""
    with open_catalog(Path(dataset), write=True, create=Path(dataset, FILE).exists()) as catalog:
        settings = catalog.settings.collect
        flickr = Flickr(settings)
        years = range(settings.first_year, settings.last_year + 1)
        if not years:
            raise InputError("collect.first_year is after collect.last_year. Swap them.")
        terms = [settings.per_query, sorted(flickr.licences), settings.time]
        searches = {
            (query, year): json.dumps(["search", query, year, *terms])
            for query, year in product(settings.queries or catalog.settings.class_names(), years)
        }
        todo = [search for search, key in searches.items() if catalog.note(key) is None]
        calls = len(todo) * (2 + settings.per_query // PER_PAGE)
        if todo:
            say(
                f"{len(todo):,} searches: up to about "
                f"{duration(3600 * calls / settings.calls_per_hour)}."
            )
        catalog.begin_stage("collect", settings.model_dump())
        catalog.commit("collect")
        with progress("Searching", len(todo)) as advance:
            for query, year in todo:
                records = flickr.photos(query, year)
                add(catalog, records)
                catalog.set_note(searches[query, year], len(records))
                catalog.commit("collect")
                advance(1, f"{query} {year}")
        found = {search: catalog.note(key) for search, key in searches.items()}
    note = f"Next: camit download {command_line(dataset)}"
    table = by_class_and_year("Photos found", {k: str(n) for k, n in found.items()}, note, "Query")
    results = [{"query": query, "year": year, "photos": n} for (query, year), n in found.items()]
    summary = f"{len(found):,} searches found {sum(found.values()):,} photos."
    return Listing([table], {"dataset": dataset, **settings.model_dump()}, results, summary=summary)
