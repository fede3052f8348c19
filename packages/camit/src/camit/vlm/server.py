"""Any OpenAI-compatible server: OpenAI, vLLM, Ollama or llama.cpp.

``$OPENAI_API_KEY`` goes to OpenAI alone, so that a settings file cannot send it elsewhere. Any
other server gets ``$CAMIT_API_KEY``, if that is set.
"""

import base64
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from PIL import Image
from yarl import URL

from .._shared.errors import InputError, argument
from .._shared.vision.images import jpeg
from ..services import openai_models
from .forms import Form, NoReply, Reply, fitted
from .settings import Asker

if TYPE_CHECKING:
    from .api import Fault

# For an estimate: a low-detail image with our prompt, and a reply.
TOKENS_IN, TOKENS_OUT = 260, 30
_MAX_TOKENS = 2048  # room to reason briefly; only those that are used are paid for
_AT_ONCE = 8
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def is_address(server: str) -> bool:
    try:
        url = URL(server)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


def is_openai(settings: Asker) -> bool:
    return openai_models.is_openai(settings.server)


def check_server(settings: Asker, section: str) -> None:
    """Refuse a model that is not OpenAI's at OpenAI: its `server` was left as `init` wrote it."""
    if is_openai(settings) and not openai_models.is_openai_model(settings.model):
        raise InputError(
            f"{settings.model} is not one of OpenAI's models, yet {section}.server is OpenAI. "
            'Nothing was sent. Set server = "" to run it here, or give its own server.'
        )


def price(settings: Asker, tokens_in: float = TOKENS_IN, tokens_out: float = TOKENS_OUT) -> float:
    """The dollars for one request."""
    return (tokens_in * settings.price_in + tokens_out * settings.price_out) / 1e6


class ServerAssistant:
    def __init__(self, settings: Asker, section: str) -> None:
        from .api import client  # here, since the SDK would slow the start of every command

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
        self._known = openai_models.KNOWN.get(settings.model, openai_models.UNKNOWN)
        if is_openai(settings) and settings.price_in < self._known.price_in:
            warnings.warn(
                f"{section}.price_in is below the list price of {settings.model} "
                f"({self._known.price_in:g} in, {self._known.price_out:g} out), "
                "so the budget may not hold.",
                stacklevel=2,
            )
        if is_openai(settings) and self._known.shutdown:
            warnings.warn(
                f"OpenAI's last day for {settings.model} is {self._known.shutdown}. After it, set "
                f'model = "{openai_models.DEFAULT}" under [{section}] in camit.toml.',
                stacklevel=2,
            )
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if is_openai(settings):
            headers |= {h: os.environ[name] for h, name in _ACCOUNT.items() if os.environ.get(name)}
        self.client = client(settings.server, headers)

    def ask(self, requests: Sequence[tuple[Image.Image, Form]]) -> list[Reply | NoReply]:
        outcomes = self._ask(requests)
        rejected = [
            i for i, one in enumerate(outcomes) if isinstance(one, NoReply) and one.rejected
        ]
        if not rejected:
            return outcomes
        # Servers word their errors freely. A blank picture shows whether the crop is at fault.
        image, form = requests[rejected[0]]
        (control,) = self._ask([(Image.new("RGB", fitted(image).size, "grey"), form)])
        for i in rejected:
            if isinstance(control, NoReply):
                outcomes[i] = NoReply(control.reason, fatal=control.fatal or control.rejected)
            else:
                reason = outcomes[i][0].replace("{", "(")  # so that it never parses as an answer
                outcomes[i] = Reply(reason, control.cost if i == rejected[0] else 0.0)
        return outcomes

    def body(self, image: Image.Image, form: Form) -> dict[str, Any]:
        """One chat request."""
        check_server(self.settings, self.section)
        encoded = base64.b64encode(jpeg(fitted(image), 85)).decode()
        picture = {"url": f"data:image/jpeg;base64,{encoded}", "detail": "low"}
        content = [
            {"type": "image_url", "image_url": picture},
            {"type": "text", "text": form.prompt()},
        ]
        schema = {"name": "answer", "strict": True, "schema": form.schema()}
        return {
            "model": self.settings.model,
            "messages": [{"role": "user", "content": content}],
            "response_format": {"type": "json_schema", "json_schema": schema},
            **self._sampling(),
        }

    def _sampling(self) -> dict[str, Any]:
        """The reply's length, effort and temperature, with each ``auto`` decided."""
        settings = self.settings
        reasons = openai_models.reasons(settings.model)
        # OpenAI has renamed it, and not every other server has followed.
        limit = "max_completion_tokens" if is_openai(settings) or reasons else "max_tokens"
        tokens = _MAX_TOKENS if settings.max_tokens == "auto" else settings.max_tokens
        options: dict[str, Any] = {limit: tokens}
        effort = settings.reasoning_effort
        if effort == "auto":
            effort = self._known.least_effort
        if effort:
            options["reasoning_effort"] = effort
        thinks = effort != "none" if effort else reasons
        if settings.temperature != "auto":
            options["temperature"] = settings.temperature
        elif not thinks:  # while it reasons, a model refuses any temperature but its own
            options["temperature"] = 0
        return options

    def reply(self, body: Any) -> Reply | NoReply:
        """Read a chat completion."""
        try:
            choice, usage = body["choices"][0], body.get("usage") or {}
            cost = price(
                self.settings,
                usage.get("prompt_tokens", TOKENS_IN),
                usage.get("completion_tokens", TOKENS_OUT),
            )
            text = choice["message"].get("content") or choice["message"].get("refusal") or ""
            return Reply(str(text), cost, cut=choice.get("finish_reason") == "length")
        except (KeyError, IndexError, TypeError, AttributeError):
            return NoReply(
                f"{self.settings.server} does not answer as OpenAI does. "
                f"Check {self.section}.server"
            )

    def failure(self, fault: "Fault") -> NoReply:
        """Why a call failed for good, without the key."""
        (status, error), server = fault, self.settings.server
        if status is None:
            return NoReply(f"{server} does not answer. Check it, and run the command again")
        if status in (401, 403):
            return NoReply(f"{server} refuses the key. Check {self.variable}", fatal=True)
        if fault.is_billing:
            return NoReply(
                f"The account at {server} is out of credit or over a spending limit "
                f"({error.get('code')}). Add credit or raise the limit",
                fatal=True,
            )
        if error.get("code") == "model_not_found" or (
            self._known.shutdown and status in (404, 410)
        ):
            return NoReply(self._no_such_model(), fatal=True)
        said = " ".join(str(error.get("message")).replace(self._key or "\0", "***").split())[:200]
        of_a_setting = not str(error.get("param") or "messages").startswith("messages")
        return NoReply(
            f"{server} answers {status} ({said}). Check [{self.section}], and run the "
            "command again",
            fatal=status == 404 or of_a_setting,
            rejected=status in (400, 413, 422) and not of_a_setting,
        )

    def _no_such_model(self) -> str:
        model, current = self.settings.model, openai_models.DEFAULT
        if self._known.shutdown:
            problem = f"OpenAI's last day for {model} is {self._known.shutdown}"
        else:
            problem = f"{model} is retired, misspelt or closed to this key"
        example = f", such as {current}," if openai_models.is_openai_model(model) else ""
        return (
            f"{self.settings.server} has no such model: {problem}. Set another "
            f"{self.section}.model{example} with its prices, and give {argument('redo')}"
        )

    def _ask(self, requests: Sequence[tuple[Image.Image, Form]]) -> list[Reply | NoReply]:
        bodies = [self.body(image, form) for image, form in requests]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(pool.map(self._send, bodies))

    def _send(self, body: dict[str, Any]) -> Reply | NoReply:
        from openai import APIError

        from .api import Fault

        try:
            # As plain JSON, which is how a batch's replies come too.
            return self.reply(self.client.post("/chat/completions", body=body, cast_to=object))
        except APIError as error:
            return self.failure(Fault.of(error))
        except ValueError:
            return self.reply(None)
