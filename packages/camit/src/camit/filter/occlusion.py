"""Occlusion: how much of a box another vehicle's SAM 2 mask covers (equation 1).

As in the appendix the crop is dropped; the authors' code drops its whole photo.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import Field

from .._shared.vision.images import Corners
from ..dataset.boxes import Box, by_photo
from ..dataset.catalog import Catalog
from ..dataset.rules import Threshold
from ..dataset.settings import Section
from ..stages.running import PhotoStage
from ..stages.work import Job
from .detect import SURE

# Kept or not, these are the objects that are in the photo.
_IN_THE_PHOTO = "iif(outlined, origin = 'imported', origin <> 'replaced')"
# A mask lies within its box, so boxes that share less than this need no mask.
_TOUCHING = 0.02


class OcclusionSettings(Section):
    model: str = "facebook/sam2.1-hiera-tiny"
    ratio: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Drop a box if another object's mask covers this share of it."""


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
        from .._shared.vision.cpu import speed_up_backbone
        from ..vlm.pretrained import load_pretrained

        self.model, self.processor = load_pretrained(
            "Sam2Model", "Sam2Processor", name, device, "occlusion"
        )
        speed_up_backbone(self.model.vision_encoder.backbone)

    def inputs(self, image: Image.Image, boxes: list[Any]) -> Any:
        prompts = [[list(box) for box in boxes]]
        return self.processor(images=image, input_boxes=prompts, return_tensors="pt").to(
            self.model.device
        )

    def __call__(self, image: Image.Image, boxes: list[Any]) -> np.ndarray:
        """The best-scored mask of each box, (n, H, W)."""
        import torch

        from .._shared.vision.cpu import FastKernels

        inputs = self.inputs(image, boxes)
        with torch.no_grad(), FastKernels():
            output = self.model(**inputs)
        best = output.pred_masks[0, range(len(boxes)), output.iou_scores[0].argmax(1)]
        (masks,) = self.processor.post_process_masks(
            [best[:, None].cpu()], inputs["original_sizes"]
        )
        return masks[:, 0].numpy()


class Occlusion(PhotoStage):
    name = "occlusion"
    help = "Drop boxes that another object hides."
    sections = {"occlusion": OcclusionSettings}
    paper = {"occlusion": {"model": "facebook/sam2.1-hiera-large"}}
    columns = {"boxes.occlusion": "REAL"}
    rules = (Threshold("occlusion", "at least", "ratio", "'hidden by another ' || :noun"),)

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.settings.occlusion.model, self.device)

    def jobs(self, catalog: Catalog) -> Iterator[Job]:
        """With the photo's dropped boxes: one that is too small to keep can still hide another."""
        return by_photo(catalog, self.pending, give=_IN_THE_PHOTO)

    def open(self, job: Job) -> Image.Image:
        return super().open(job) if self.occluders(job) else Image.new("RGB", (1, 1))

    def occluders(self, job: Job) -> list[Box]:
        return [other for other in job if any(in_the_way(box, other) for box in job)]

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        return [self._ratios(job, photo) for job, photo in zip(jobs, photos, strict=True)]

    def _ratios(self, job: Job, photo: Image.Image) -> list[float]:
        others = self.occluders(job)
        if not others:
            return [0.0] * len(job)
        masks = self.segmenter(photo, [other.crop.corners for other in others])
        ratios = []
        for box in job:
            covered = [
                containment(box.crop.corners, mask)
                for other, mask in zip(others, masks, strict=True)
                if box.crop.corners and in_the_way(box, other)
            ]
            ratios.append(round(max(covered, default=0.0), 4))
        return ratios
