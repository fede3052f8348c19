"""Any OpenAI-compatible server: OpenAI, vLLM, Ollama or llama.cpp.

``$OPENAI_API_KEY`` goes to OpenAI alone, so that a settings file cannot send it elsewhere. Any
other server gets ``$CAMIT_API_KEY``, if that is set.
"""

import base64
import json
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from PIL import Image
from yarl import URL

from .._shared.errors import InputError
from .._shared.vision.images import jpeg
from .api import Api, ApiError
from .forms import Form, NoReply, Reply
from .settings import Asker

# For an estimate: a low-detail image with our prompt, and a reply.
TOKENS_IN, TOKENS_OUT = 260, 30
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def is_address(server: str) -> bool:
    try:
        url = URL(server)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


def is_openai(settings: Asker) -> bool:
    return urlsplit(settings.server)[:2] == ("https", "api.openai.com")


def price(settings: Asker, tokens_in: float = TOKENS_IN, tokens_out: float = TOKENS_OUT) -> float:
    """The dollars for one request."""
    return (tokens_in * settings.price_in + tokens_out * settings.price_out) / 1e6


class ServerAssistant:
    def __init__(self, settings: Asker, section: str) -> None:
        self.settings, self.section = settings, section
        if not is_address(settings.server):
            raise InputError(f"{section}.server must be an http:// or https:// address.")
        self.variable = "OPENAI_API_KEY" if is_openai(settings) else "CAMIT_API_KEY"
        self._key = os.environ.get(self.variable, "").strip()
        if is_openai(settings) and not self._key:
            raise InputError(
                f"OPENAI_API_KEY is not set. Export it, or change [{section}] in camit.toml."
            )
        if is_openai(settings) and not price(settings):
            raise InputError(f"Set {section}.price_in and price_out, or the budget cannot be kept.")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if is_openai(settings):
            headers |= {h: os.environ[name] for h, name in _ACCOUNT.items() if os.environ.get(name)}
        self.api = Api(settings.server, headers)

    def ask(self, requests: Sequence[tuple[Image.Image, Form]]) -> list[Reply | NoReply]:
        bodies = [self.body(image, form) for image, form in requests]
        return [self._read(answer) for answer in self.api.chat(bodies)]

    def body(self, image: Image.Image, form: Form) -> dict[str, Any]:
        """One chat request. Low detail shows 512 pixels at most; Qwen needs 28 at least."""
        scale = min(1, 512 / max(image.size))
        small = image.resize(
            (max(round(image.width * scale), 28), max(round(image.height * scale), 28))
        )
        picture = {
            "url": f"data:image/jpeg;base64,{base64.b64encode(jpeg(small, 85)).decode()}",
            "detail": "low",
        }
        content = [
            {"type": "image_url", "image_url": picture},
            {"type": "text", "text": form.prompt()},
        ]
        schema = {"name": "answer", "strict": True, "schema": form.schema()}
        return {
            "model": self.settings.model,
            "messages": [{"role": "user", "content": content}],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "temperature": 0,
            # OpenAI has renamed it, and not every other server has followed.
            "max_completion_tokens" if is_openai(self.settings) else "max_tokens": 128,
        }

    def reply(self, body: Any) -> Reply | NoReply:
        """Read a chat completion."""
        try:
            message, usage = body["choices"][0]["message"], body.get("usage") or {}
            cost = price(
                self.settings,
                usage.get("prompt_tokens", TOKENS_IN),
                usage.get("completion_tokens", TOKENS_OUT),
            )
            return Reply(str(message.get("content") or message.get("refusal") or ""), cost)
        except (KeyError, IndexError, TypeError, AttributeError):
            return NoReply(
                f"{self.settings.server} does not answer as OpenAI does. "
                f"Check {self.section}.server"
            )

    def failure(self, error: ApiError) -> NoReply:
        """Why a call failed for good, without the key."""
        status, server = error.status, self.settings.server
        if status is None:
            return NoReply(f"{server} does not answer. Check it, and run the command again")
        if status in (401, 403):
            return NoReply(f"{server} refuses the key. Check {self.variable}", fatal=True)
        if error.code == "insufficient_quota":
            return NoReply(f"The account at {server} has no credit left. Add some", fatal=True)
        said = " ".join(str(error).replace(self._key or "\0", "***").split())[:200]
        return NoReply(
            f"{server} answers {status} ({said}). Check [{self.section}], and run the "
            "command again",
            fatal=status == 404,
            rejected=status in (400, 413, 422),
        )

    def _read(self, answer: bytes | ApiError) -> Reply | NoReply:
        if isinstance(answer, ApiError):
            return self.failure(answer)
        try:
            return self.reply(json.loads(answer))
        except ValueError:
            return self.reply(None)
