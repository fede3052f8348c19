"""Random resized crops of one image, cut in one batch on the encoder's device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import roi_align


def crop_box(width: int, height: int, rng: np.random.Generator) -> tuple[float, ...]:
    """Corners of a box with 8% to 100% of the area and an aspect from 3:4 to 4:3."""
    for _ in range(10):
        area = width * height * rng.uniform(0.08, 1)
        aspect = math.exp(rng.uniform(-1, 1) * math.log(4 / 3))
        w, h = math.sqrt(area * aspect), math.sqrt(area / aspect)
        if w <= width and h <= height:
            break
    else:  # a panorama
        w = h = min(width, height)
    x, y = rng.uniform(0, width - w), rng.uniform(0, height - h)
    return x, y, x + w, y + h


def random_crops(
    image: Image.Image, seeds: Sequence[int], size: int, device: torch.device
) -> Tensor:
    """One crop for each seed, flipped half of the time: pixels (V, 3, size, size), 0 to 255."""
    generators = [np.random.default_rng(seed) for seed in seeds]
    boxes = torch.tensor([crop_box(*image.size, rng) for rng in generators], dtype=torch.float32)
    flipped = torch.tensor([rng.random() < 0.5 for rng in generators], device=device)
    pixels = torch.from_numpy(np.array(image)).to(device).permute(2, 0, 1)[None].float()
    # roi_align averages over each output pixel, so large photos do not alias.
    crops = roi_align(pixels.contiguous(), [boxes.to(device)], size, aligned=True)
    return torch.where(flipped[:, None, None, None], crops.flip(-1), crops)
