"""Which vision-language model is asked, where, how, and at what price."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator

from ..dataset.settings import Price, Section

Auto = Literal["auto"]


def _or_auto(expected: str) -> WrapValidator:
    """One message for a union, in place of one for each of its members."""

    def validate(value: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(f'Give {expected}, or "auto"') from None

    return WrapValidator(validate)


Temperature = Annotated[Annotated[float, Field(ge=0, le=2)] | Auto, _or_auto("0 to 2")]
Tokens = Annotated[Annotated[int, Field(ge=1)] | Auto, _or_auto("a whole number above 0")]


class Asker(Section):
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """A transformers vision-language model, or the name that the server knows it by."""
    server: str = ""
    """An OpenAI-compatible address, such as "http://localhost:11434/v1". If empty, run it here."""
    price_in: Price = 0
    """Dollars for a million tokens in, and out. Check them against the provider's."""
    price_out: Price = 0
    max_tokens: Tokens = "auto"
    """The longest reply, reasoning included. "auto" is 2,048 at a server, and 64 here."""
    temperature: Temperature = "auto"
    """At a server. "auto" is 0, or the model's own if it reasons."""
    reasoning_effort: str = "auto"
    """At a server, such as "none" or "low". "auto" is the least that the model is known to take."""
