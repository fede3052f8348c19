"""The content check: interiors, close-ups and toys, as a vision-language model sees them."""

from typing import Any

from ..catalog import Box, Catalog
from ..vlm.forms import Form, Question
from .asking import Asking, retire

_REASONS = {"interior": "an interior", "close_up": "a close-up", "toy": "a toy or a rendering"}


class Content(Asking):
    name = section = "content"
    undo = (retire(name), "UPDATE boxes SET content = NULL, content_kind = NULL")

    def form(self, box: Box) -> Form:
        thing = self.settings.object
        return Form(
            (
                Question("interior", "yes", f"Was this photo taken inside the {thing}?"),
                Question("close_up", "yes", f"Is this a close-up of one small part of a {thing}?"),
                Question(
                    "toy", "yes", f"Is this {thing} a toy, a miniature or a computer rendering?"
                ),
            )
        )

    def store(self, catalog: Catalog, box: Box, answer: dict[str, Any]) -> None:
        worst = max(answer, key=answer.__getitem__)
        catalog.execute(
            "UPDATE boxes SET content = ?, content_kind = ? WHERE id = ?",
            (answer[worst], _REASONS[worst], box.id),
        )
