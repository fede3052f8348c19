"""What is asked, and how a reply is read."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from PIL import Image

_WORDS = {
    "true": 1,
    "yes": 1,
    "false": 0,
    "no": 0,
    "very high": 0.95,
    "high": 0.9,
    "medium": 0.6,
    "low": 0.3,
}
_MAX_REPLY = 20_000
_LONGEST_SIDE = 512  # all that OpenAI's low detail shows
_SHORTEST_SIDE = 28  # Qwen fails on less


class Question(NamedTuple):
    """`kind` is ``text``, ``yes`` (yes or no), or ``sure`` (the confidence in the last text)."""

    name: str
    kind: Literal["text", "yes", "sure"]
    text: str


@dataclass(frozen=True)
class Form:
    questions: tuple[Question, ...]

    def prompt(self) -> str:
        lines = (f'"{question.name}": {question.text}' for question in self.questions)
        return "\n".join(
            ["Look at the picture, and reply with one JSON object that has these keys.", *lines]
        )

    def schema(self) -> dict[str, Any]:
        types = {"text": "string", "yes": "boolean", "sure": "number"}
        return {
            "type": "object",
            "properties": {q.name: {"type": types[q.kind]} for q in self.questions},
            "required": [q.name for q in self.questions],
            "additionalProperties": False,
        }

    def parse(self, reply: str) -> dict[str, Any] | None:
        """Text, or a probability, for every question. None if any is missing or unreadable.

        >>> form = Form((Question("toy", "yes", ""), Question("sure", "sure", "")))
        >>> form.parse("Here: {'Toy': False, 'sure': '85%'}"), form.parse('{"toy": true}')
        ({'toy': 0.0, 'sure': 0.85}, None)
        """
        given = {str(key).lower(): value for key, value in _object(reply[:_MAX_REPLY]).items()}
        answer = {q.name: _read(given.get(q.name), q.kind) for q in self.questions}
        return None if None in answer.values() else answer


def _read(value: object, kind: str) -> str | float | None:
    if kind == "text":
        return value if isinstance(value, str) else None
    return _probability(value)


def _object(reply: str) -> dict[Any, Any]:
    """The object in a reply, which may be fenced, or written as Python writes it."""
    text = reply[reply.find("{") : reply.rfind("}") + 1]
    python = re.sub(r":\s*(true|false)\b", lambda word: f": {word[1].title()}", text)
    for read, source in ((json.loads, text), (ast.literal_eval, python)):
        try:
            if isinstance(found := read(source), dict):
                return found
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return {}


def _probability(value: object) -> float | None:
    text = str(value).strip().lower()
    try:
        number = float(_WORDS.get(text, text.removesuffix("%")))
    except ValueError:
        return None
    number /= 100 if text.endswith("%") or number > 1 else 1
    return number if 0 <= number <= 1 else None


class Reply(NamedTuple):
    """The model's own words, and their cost in dollars. `cut` says that its tokens ran out."""

    text: str
    cost: float = 0.0
    cut: bool = False


class NoReply(NamedTuple):
    """`fatal` ends the run; `rejected` says that the crop may be at fault."""

    reason: str
    fatal: bool = False
    rejected: bool = False


def fitted(crop: Image.Image) -> Image.Image:
    """A crop as a model is shown it.

    >>> fitted(Image.new("RGB", (4000, 100))).size
    (512, 28)
    """
    scale = min(1, _LONGEST_SIDE / max(crop.size))
    width, height = (max(round(side * scale), _SHORTEST_SIDE) for side in crop.size)
    return crop.resize((width, height))


class Assistant(Protocol):
    def ask(self, requests: Sequence[tuple[Image.Image, Form]]) -> list[Reply | NoReply]: ...
