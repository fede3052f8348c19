"""HTTP for addresses that come from other people's files: polite, bounded, and public only."""

import asyncio
import errno
import ipaddress
import socket
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from ..support import web

T = TypeVar("T")

MAX_BYTES = 64 * 2**20
ATTEMPTS = 3
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
# Failures in a row after which a host is left alone until the next run.
GIVE_UP = 100
PRIVATE = "a private address"
_OPT_OUTS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
_UNPACKED = {"Accept-Encoding": "identity"}  # so that the limit on size holds
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=10, sock_read=20)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Failure(Exception):
    """`state` is ``retry``, ``gone`` or ``refused``. This run does not try again."""

    def __init__(self, state: str, reason: str) -> None:
        super().__init__(reason)
        self.state = state


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet."""
    ip: Any = ipaddress.ip_address(address.partition("%")[0])
    if ip.version == 6:  # these forms carry an IPv4 address
        ip = (
            ipaddress.ip_address(int(ip) % 2**32)
            if ip in _NAT64
            else ip.ipv4_mapped or ip.sixtofour or ip
        )
    return bool(ip.is_global and not ip.is_multicast and not ip.is_reserved)


def _public_socket(target: Any) -> socket.socket:
    # At the socket, so that it holds for redirects and for a name that changes its address.
    family, kind, protocol, _, address = target
    if not is_public(address[0]):
        raise OSError(errno.EACCES, PRIVATE)
    return socket.socket(family, kind, protocol)


def opts_out(headers: Iterable[str]) -> bool:
    """Whether X-Robots-Tag headers forbid the use, for everyone or for us by name.

    >>> opts_out(["nofollow, NoAI"]), opts_out(["otherbot: noindex"])
    (True, False)
    """
    for header in headers:
        ours = True
        for rule in header.lower().split(","):
            name, colon, rest = (part.strip() for part in rule.partition(":"))
            if colon and not name.startswith(("max-", "unavailable")) and " " not in name:
                ours, name = name in (web.AGENT, "*"), rest
            if ours and name in _OPT_OUTS:
                return True
    return False


@dataclass
class _Host:
    turns: asyncio.Semaphore
    users: int = 0
    failures: int = 0
    quiet_until: float = 0.0


@dataclass(kw_only=True)
class Fetcher:
    """`connections` is the most at once to one host; four hosts are worked on at a time."""

    connections: int = 32
    allow_private: bool = False
    _hosts: dict[str, _Host] = field(default_factory=dict)

    def each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Run `work`, which may call `get`, on every item. Items are read as they are needed."""
        source = iter(items)

        async def worker() -> None:
            for item in source:
                await work(item)

        async def main() -> None:
            connector = aiohttp.TCPConnector(
                limit=0, socket_factory=None if self.allow_private else _public_socket
            )
            async with web.session(_TIMEOUT, connector) as self._session:
                await asyncio.gather(*(worker() for _ in range(4 * self.connections)))

        web.run(main())

    async def get(self, address: str) -> bytes:
        """The body at an http(s) address, or a `Failure`."""
        try:
            url = URL(address)
        except ValueError:
            raise Failure("refused", "not a valid address") from None
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise Failure("refused", "not an http or https address")
        name = f"{url.raw_host}:{url.port}"
        host = self._hosts.setdefault(name, _Host(asyncio.Semaphore(self.connections)))
        host.users += 1
        try:
            async with host.turns:
                return await self._insist(url, host)
        finally:
            host.users -= 1
            if not host.users and host.failures <= ATTEMPTS:
                del self._hosts[name]

    async def _insist(self, url: URL, host: _Host) -> bytes:
        async def attempt() -> bytes:
            await _wait_for(host)
            try:
                return await self._once(url)
            except web.Passing as failure:  # a pause that is asked for holds for the whole host
                host.quiet_until = max(host.quiet_until, time.monotonic() + failure.wait)
                raise

        try:
            body = await web.with_retries(
                attempt, attempts=ATTEMPTS, first_wait=FIRST_WAIT, longest_wait=LONGEST_WAIT
            )
        except web.Passing as failure:
            host.failures += 1
            raise Failure("retry", str(failure)) from None
        host.failures = 0
        return body

    async def _once(self, url: URL) -> bytes:
        try:
            async with self._session.get(url, headers=_UNPACKED, max_redirects=6) as reply:
                _check(reply)
                body = bytearray()
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise Failure("refused", f"larger than {MAX_BYTES >> 20} MB")
                return bytes(body)
        except (aiohttp.TooManyRedirects, aiohttp.RedirectClientError, ValueError):
            raise Failure("refused", "a bad address or redirect") from None
        except (aiohttp.ClientError, OSError) as error:
            if PRIVATE in f"{error} {error.__cause__}":
                raise Failure("retry", PRIVATE) from None
            cut = isinstance(error, aiohttp.ClientPayloadError)
            raise web.Passing("cut short" if cut else "no answer from its server") from None


async def _wait_for(host: _Host) -> None:
    while True:
        pause = host.quiet_until - time.monotonic()
        if host.failures >= GIVE_UP or pause > LONGEST_WAIT:
            raise Failure("retry", "its server is down or asks for a long pause")
        if pause <= 0:
            return
        await asyncio.sleep(pause)


def _check(reply: aiohttp.ClientResponse) -> None:
    reason = f"HTTP {reply.status}"
    if web.is_passing(reply.status):
        wait = web.retry_after(reply.headers.get("Retry-After"))
        if reply.status == 429 and not wait:
            wait = FIRST_WAIT
        raise web.Passing(reason, wait)
    if reply.status != 200:
        raise Failure("gone" if reply.status in (404, 410) else "refused", reason)
    if reply.url.name == "photo_unavailable.png":
        raise Failure("gone", "a placeholder")
    if opts_out(reply.headers.getall("X-Robots-Tag", [])):
        raise Failure("refused", "its owner opts out")
    if (reply.content_length or 0) > MAX_BYTES:
        raise Failure("refused", f"larger than {MAX_BYTES >> 20} MB")
