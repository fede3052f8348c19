"""The content check: is a crop a view of the whole, real object?

A text-image model compares each crop with a few sentences, from the embedding that `suggest` and
`fit` use too. A vision-language model, as in the paper, is asked three questions instead.
"""

import json
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from .._shared.maths import unit
from .._shared.vision.checkpoint import model_folder
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import UnreadableImage
from ..dataset.boxes import Box
from ..dataset.catalog import Catalog
from ..dataset.rules import Threshold, apply_thresholds
from ..dataset.settings import SIGLIP, Share
from ..stages.running import PhotoStage
from ..stages.work import Job, Unreadable
from ..vlm.forms import Form, Question
from ..vlm.settings import Asker
from .asking import Asking

_STORE = "UPDATE boxes SET content = ?, content_kind = ? WHERE id = ?"
_REASONS = {"interior": "an interior", "close_up": "a close-up", "toy": "a toy or a rendering"}
_TEXT_IMAGE_MODELS = ("clip", "siglip", "siglip2")
# On the bad sentences' logits. With it, about 1% of tight crops of cars score above `_USUAL_BAR`.
_BIAS = 1.0
_USUAL_BAR, _LOWEST_BAR = 0.8, 0.25
_OUTLIER = 3  # robust standard deviations above the median, as in Hampel's rule
_LEAST_CROPS = 50
Sentences = Annotated[list[str], Field(min_length=1)]


class ContentSettings(Asker):
    model: str = SIGLIP
    """A text-image model, a vision-language model, or the name that the server knows one by."""
    probability: Share | Literal["auto"] = "auto"
    """Drop a crop this likely to be an interior, a close-up or a toy. "auto" fits the data set."""
    keep: Sentences = [
        "a photo of a {object}",
        "a {object} seen from the front",
        "a {object} seen from the side",
        "a {object} seen from behind",
        "the exterior of a {object}",
    ]
    """For a text-image model: what a good crop shows, and what a bad one does."""
    drop: Sentences = [
        "the interior of a {object}",
        "a close-up of one part of a {object}",
        "a toy {object}",
        "a drawing of a {object}",
    ]


def own_bar(probabilities: np.ndarray) -> float:
    """The bar above which a crop stands out from the rest of its data set.

    Photos on white all score far lower than street crops, so no one bar serves both. It is never
    above the usual one, since most crops may be bad.
    """
    if len(probabilities) < _LEAST_CROPS:
        return _USUAL_BAR
    from scipy.special import expit, logit
    from scipy.stats import median_abs_deviation

    odds = logit(probabilities.clip(1e-4, 1 - 1e-4))
    bar = expit(np.median(odds) + _OUTLIER * median_abs_deviation(odds, scale="normal"))
    return round(float(bar.clip(_LOWEST_BAR, _USUAL_BAR)), 3)


class Content(PhotoStage):
    name = "content"
    help = "Drop interiors, close-ups and toys."
    sections = {"content": ContentSettings}
    paper = {"content": {"model": "Qwen/Qwen2.5-VL-7B-Instruct", "probability": 0.5}}
    columns = {"boxes.content": "REAL", "boxes.content_kind": "TEXT"}
    rules = (Threshold("content", "at least", "probability", "content_kind"),)
    batch_size = 64

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> None:
        if self._is_text_image_model():
            super().run(catalog, ray=ray, redo=redo)
        else:
            AskedContent(self.settings, self.device).run(catalog, ray=ray, redo=redo)

    @classmethod
    def rejudge(cls, catalog: Catalog) -> None:
        by_sentences = "keep" in (catalog.stage_settings(cls.name) or ())
        rows = catalog.execute(
            "SELECT content FROM boxes WHERE content IS NOT NULL AND ?", [by_sentences]
        )
        catalog.set_note("content.probability", own_bar(np.fromiter((p for (p,) in rows), float)))

    def finish(self, catalog: Catalog) -> None:
        apply_thresholds(catalog)

    @property
    def made_with(self) -> dict[str, Any]:
        own = self.settings.content.model_dump(include={"model", "keep", "drop"})
        return {**own, "object": self.settings.object}

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.settings.content.model, device=self.device)

    def open(self, job: Job) -> Image.Image:
        return Image.new("RGB", (1, 1))  # the embedder reads the crops, if its cache lacks them

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        vectors = self.embedder.embed(box.crop for job in jobs for box in job)
        by_photo = [[next(vectors) for _ in job] for job in jobs]
        return list(map(self.judge, by_photo))

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        for box, found in zip(job, result, strict=True):
            catalog.execute(_STORE, (found["probability"], found["kind"], box.id))

    def undo(self, catalog: Catalog) -> None:
        AskedContent(self.settings).undo(catalog)  # also sets an earlier model's replies aside

    def judge(self, vectors: list[Any]) -> list[dict[str, Any]] | Unreadable:
        """For a photo's crops: the share of the softmax that the bad sentences take."""
        from scipy.special import softmax

        for vector in vectors:
            if isinstance(vector, UnreadableImage):
                return Unreadable(vector.reason)
        bad = self._sentences(self.settings.content.drop)
        sentences = [*bad, *self._sentences(self.settings.content.keep)]
        text = self.embedder.embed_text([f"{sentence}." for sentence in sentences])
        logits = self.embedder.logit_scale * unit(np.stack(vectors), float) @ unit(text).T
        logits[:, : len(bad)] += _BIAS
        return [
            {"probability": round(float(shares.sum()), 4), "kind": bad[shares.argmax()]}
            for shares in softmax(logits, axis=1)[:, : len(bad)]
        ]

    def _sentences(self, templates: list[str]) -> list[str]:
        return [template.replace("{object}", self.settings.object) for template in templates]

    def _is_text_image_model(self) -> bool:
        settings = self.settings.content
        if settings.server:
            return False
        folder = model_folder(settings.model, "Set another model under [content] in camit.toml.")
        if (folder / "open_clip_config.json").exists():
            return True
        config = json.loads((folder / "config.json").read_bytes())
        return config.get("model_type") in _TEXT_IMAGE_MODELS


class AskedContent(Asking):
    name = section = Content.name
    columns = Content.columns

    def form(self, box: Box) -> Form:
        thing = self.settings.object
        questions = {
            "interior": f"Was this photo taken inside the {thing}?",
            "close_up": f"Is this a close-up of one small part of a {thing}?",
            "toy": f"Is this {thing} a toy, a miniature or a computer rendering?",
        }
        return Form(tuple(Question(name, "yes", text) for name, text in questions.items()))

    def ran_with(self, catalog: Catalog) -> dict[str, Any] | None:
        before = catalog.stage_settings(self.name)
        by_sentences = before is not None and "keep" in before  # which leaves no replies
        return before if by_sentences else super().ran_with(catalog)

    def store(self, catalog: Catalog, box: Box, answer: dict[str, Any]) -> None:
        worst = max(answer, key=answer.__getitem__)
        catalog.execute(_STORE, (answer[worst], _REASONS[worst], box.id))
