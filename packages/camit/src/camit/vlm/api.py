"""A client of OpenAI's SDK that sends only the credentials that it is given."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import openai
from yarl import URL

from ..services import web

_RETRIES = 4
_PLAIN_HEADER = re.compile(r"host|user-agent|accept.*|content-.*|transfer-encoding|connection")
_SECONDS = openai.Timeout(180, connect=30, write=None)  # a batch's file may take long to upload
_BILLING = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "project_spend_limit_exceeded",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
}


def client(server: str, headers: Mapping[str, str]) -> openai.OpenAI:
    """`headers` hold the key and the account, if the server is to get any."""

    def sign(request: Any) -> None:
        # The SDK adds OpenAI's account and headers from the environment, whatever the server.
        for name in [name for name in request.headers if not _PLAIN_HEADER.fullmatch(name)]:
            del request.headers[name]
        if request.url.host == url.raw_host:  # and not after a redirect to another
            request.headers.update(headers)

    def spare_retries(response: Any) -> None:
        if response.status_code == 429 and any(c.encode() in response.read() for c in _BILLING):
            response.headers["x-should-retry"] = "false"

    url = URL(server)
    http = openai.DefaultHttpxClient(
        # Crops for a model on this machine must not leave it.
        proxy=None if web.is_this_machine(url) else web.proxy_for(url),
        trust_env=False,
        event_hooks={"request": [sign], "response": [spare_retries]},
    )
    return openai.OpenAI(
        base_url=server, api_key="unused", max_retries=_RETRIES, timeout=_SECONDS, http_client=http
    )


class Fault(NamedTuple):
    """Why a call failed for good. `status` is None if nothing answered as the API does."""

    status: int | None
    error: Mapping[str, Any]

    @classmethod
    def of(cls, raised: openai.APIError) -> "Fault":
        error = raised.body if isinstance(raised.body, dict) else {"message": raised.body}
        return cls(getattr(raised, "status_code", None), error)

    @property
    def is_billing(self) -> bool:
        """It has the status of a rate limit, but no wait will end it."""
        return bool({str(self.error.get(key)) for key in ("code", "type")} & _BILLING)
