"""The content check: interiors, close-ups and toys, as a vision-language model sees them."""

from typing import Any

from ..dataset.boxes import Box
from ..dataset.catalog import Catalog
from ..dataset.columns import Column
from ..dataset.rules import Threshold
from ..dataset.settings import Share
from ..vlm.forms import Form, Question
from ..vlm.settings import Asker
from .asking import Asking

PROBABILITY = Column("boxes", "content")
KIND = Column("boxes", "content_kind", str)
_REASONS = {"interior": "an interior", "close_up": "a close-up", "toy": "a toy or a rendering"}


class ContentSettings(Asker):
    probability: Share = 0.8
    """Drop a crop that is this likely to be an interior, a close-up or a toy."""


class Content(Asking):
    name = section = "content"
    help = "Drop interiors, close-ups and toys, as a vision-language model sees them."
    sections = {"content": ContentSettings}
    paper = {"content": {"model": "Qwen/Qwen2.5-VL-7B-Instruct", "probability": 0.5}}
    columns = (PROBABILITY, KIND)
    rules = (Threshold(PROBABILITY, "at least", "probability", KIND),)

    def form(self, box: Box) -> Form:
        thing = self.settings.object
        questions = {
            "interior": f"Was this photo taken inside the {thing}?",
            "close_up": f"Is this a close-up of one small part of a {thing}?",
            "toy": f"Is this {thing} a toy, a miniature or a computer rendering?",
        }
        return Form(tuple(Question(name, "yes", text) for name, text in questions.items()))

    def store(self, catalog: Catalog, box: Box, answer: dict[str, Any]) -> None:
        worst = max(answer, key=answer.__getitem__)
        catalog.write(box.id, {PROBABILITY: answer[worst], KIND: _REASONS[worst]})
