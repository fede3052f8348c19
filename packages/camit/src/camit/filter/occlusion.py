"""Occlusion: how much of a box another vehicle's SAM 2 mask covers (equation 1).

As in the appendix the crop is dropped; the authors' code drops its whole photo.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from .._shared.vision.images import Corners
from ..catalog import Box, Catalog
from .detect import SURE
from .stage import Job, Stage

# A mask lies within its box, so boxes that share less than this need no mask.
_TOUCHING = 0.02


def containment(box: Corners, mask: np.ndarray) -> float:
    """The share of the box's pixels that lie in a mask (H, W)."""
    x1, y1, x2, y2 = (max(int(value), 0) for value in box)
    inside = mask[y1:y2, x1:x2]
    return float(inside.mean()) if inside.size else 0.0


def in_the_way(box: Box, other: Box) -> bool:
    if box is other or not box.crop.corners or not other.crop.corners or (other.score or 1) < SURE:
        return False
    a, b = np.array(box.crop.corners), np.array(other.crop.corners)
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return bool(shared > _TOUCHING * (a[2:] - a[:2]).prod())


class Segmenter:
    def __init__(self, name: str, device: str) -> None:
        from ..pretrained import load_pretrained

        self.model, self.processor = load_pretrained(
            "Sam2Model", "Sam2Processor", name, device, "occlusion"
        )

    def inputs(self, image: Image.Image, boxes: list[Any]) -> Any:
        prompts = [[list(box) for box in boxes]]
        return self.processor(images=image, input_boxes=prompts, return_tensors="pt").to(
            self.model.device
        )

    def __call__(self, image: Image.Image, boxes: list[Any]) -> np.ndarray:
        """The best-scored mask of each box, (n, H, W)."""
        import torch

        inputs = self.inputs(image, boxes)
        with torch.no_grad():
            output = self.model(**inputs)
        best = output.pred_masks[0, range(len(boxes)), output.iou_scores[0].argmax(1)]
        return self.processor.post_process_masks([best[:, None].cpu()], inputs["original_sizes"])[
            0
        ][:, 0].numpy()


class Occlusion(Stage):
    name = "occlusion"
    pending = "occlusion IS NULL"
    undo = ("UPDATE boxes SET occlusion = NULL",)

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.settings.occlusion.model, self.device)

    def jobs(self, catalog: Catalog) -> Iterator[Job]:
        """With the photo's dropped boxes: one that is too small to keep can still hide another."""
        return catalog.by_photo(
            f"boxes.dropped IS NULL AND {self.pending}",
            beside="iif(outlined, origin = 'imported', origin <> 'replaced')",
        )

    def open(self, job: Job) -> Image.Image:
        return super().open(job) if self.occluders(job) else Image.new("RGB", (1, 1))

    def occluders(self, job: Job) -> list[Box]:
        return [other for other in job if any(in_the_way(box, other) for box in job)]

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        return [self._ratios(job, photo) for job, photo in zip(jobs, photos, strict=True)]

    def _ratios(self, job: Job, photo: Image.Image) -> list[float]:
        others = self.occluders(job)
        masks: Any = (
            self.segmenter(photo, [other.crop.corners for other in others]) if others else []
        )
        pairs = list(zip(others, masks, strict=True))
        return [
            max(
                (
                    containment(box.crop.corners, m)
                    for o, m in pairs
                    if box.crop.corners and in_the_way(box, o)
                ),
                default=0.0,
            )
            for box in job
        ]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        rows = [(round(ratio, 4), box.id) for box, ratio in zip(job, result, strict=True)]
        catalog.database.executemany("UPDATE boxes SET occlusion = ? WHERE id = ?", rows)
