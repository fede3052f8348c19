"""Finds each photo's subjects with a detector."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..._shared.vision.cache import EmbeddingCache, cache_home
from ..._shared.vision.embedder import derived_key
from ..._shared.vision.images import ImageSource, content_digest, read_for_boxes
from .subjects import Subject, with_margin

if TYPE_CHECKING:
    from ..._shared.vision.detectors import Detector

# Apache-licensed. It knows COCO's 80 kinds, and takes most other animals for one of them.
DETR = "facebook/detr-resnet-50"
# Low, because a wrong box is labelled unknown, while a missed subject is lost.
LEAST_SCORE = 0.5
MOST_BOXES = 12
# Under this many pixels a side, an encoder cannot tell what a box holds.
LEAST_SIDE = 32
# The cache holds vectors of one length, so a photo's subjects are JSON, padded to so many bytes.
_RECORD_BYTES = 2048
_CATEGORY_LETTERS = 20


class DetectedBoxes:
    """Gives a photo's subjects. They are cached by content, as embeddings are."""

    def __init__(self, model: str, device: str) -> None:
        self.model = model
        self.device = device
        self.cache = EmbeddingCache(cache_home() / "boxes-v2")
        self.cache.compact()
        self.cache.refresh()

    @cached_property
    def _detector(self) -> "Detector":
        from ..._shared.vision.detectors import Detector

        return Detector(self.model, None, least_score=LEAST_SCORE, device=self.device)

    @cached_property
    def _weights(self) -> str:
        from ..._shared.vision.detectors import fingerprint

        return fingerprint(self.model)

    def __call__(self, source: ImageSource) -> list[Subject] | None:
        """None if it finds nothing. A general detector misses half of a camera trap's animals."""
        key = derived_key(content_digest(source), self._weights)
        record = self.cache.get(key)
        if record is None:
            text = json.dumps(self._detect(read_for_boxes(source)), ensure_ascii=False)
            record = np.frombuffer(text.encode().ljust(_RECORD_BYTES), np.uint8).astype(np.float32)
            self.cache.put([key], record[None])
        rows = json.loads(record.astype(np.uint8).tobytes())
        return [Subject(tuple(box), category, score) for box, category, score in rows] or None

    def _detect(self, image: Image.Image) -> list[Subject]:
        (found,) = self._detector([image])
        subjects = []
        for each in found:
            is_large = min(each.x2 - each.x1, each.y2 - each.y1) >= LEAST_SIDE
            if is_large and (box := with_margin(each[:4], image.size)):
                subjects.append(Subject(box, each.kind[:_CATEGORY_LETTERS], each.score))
        return subjects[:MOST_BOXES]
