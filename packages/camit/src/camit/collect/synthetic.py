"""Drawn cars whose designs change with the years. They are synthetic, for the demo and tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from .._shared.tables import csv_line

YEARS = range(2012, 2020)
_SIDE = 256  # drawn large and scaled down, for smooth edges


class Design(NamedTuple):
    """A side view, in fractions of the picture."""

    length: float
    body: float  # height of the body
    cabin: float  # height of the cabin
    front: float  # where the cabin starts and ends along the body
    rear: float
    slope: float
    wheel: float


# Each model's first and last design, and the year it was launched.
MODELS = {
    "synthetic saloon": (
        Design(0.84, 0.13, 0.14, 0.28, 0.76, 0.02, 0.06),
        Design(0.90, 0.15, 0.10, 0.22, 0.92, 0.15, 0.085),
        2012,
    ),
    "synthetic van": (
        Design(0.80, 0.20, 0.24, 0.06, 0.99, 0.01, 0.06),
        Design(0.88, 0.17, 0.15, 0.16, 0.99, 0.08, 0.08),
        2012,
    ),
    "synthetic pickup": (
        Design(0.86, 0.13, 0.14, 0.24, 0.50, 0.01, 0.07),
        Design(0.92, 0.21, 0.15, 0.22, 0.68, 0.05, 0.11),
        2012,
    ),
    "synthetic mini": (
        Design(0.50, 0.14, 0.15, 0.22, 0.96, 0.03, 0.055),
        Design(0.68, 0.17, 0.13, 0.24, 0.96, 0.09, 0.085),
        2012,
    ),
    "synthetic roadster": (
        Design(0.84, 0.10, 0.07, 0.42, 0.72, 0.06, 0.065),
        Design(0.92, 0.09, 0.07, 0.28, 0.90, 0.20, 0.08),
        2015,
    ),
}


def draw_car(model: str, year: int, rng: np.random.Generator, size: int = 128) -> Image.Image:
    """One car of a model in a year, in a random colour, place and direction."""
    first, last, _ = MODELS[model]
    age = np.clip((year - YEARS[0]) / (len(YEARS) - 1), 0, 1)
    blend = np.array(first) * (1 - age) + np.array(last) * age
    d = Design(*(_SIDE * blend * rng.normal(1, 0.03, len(blend))))
    image = Image.new("RGB", (_SIDE, _SIDE), tuple(rng.integers(205, 250, 3).tolist()))
    pen, paint = ImageDraw.Draw(image), tuple(rng.integers(20, 200, 3).tolist())
    left, floor = (_SIDE - d.length) / 2 + rng.normal(0, 3), _SIDE * rng.uniform(0.62, 0.7)
    belt, roof = floor - d.body, floor - d.body - d.cabin
    front, rear = (left + d.length * min(x / _SIDE, 1) for x in (d.front, d.rear))
    pen.rectangle((0, floor + d.wheel, _SIDE, _SIDE), "#8a8a8a")
    cabin = [(front, belt + 2), (front + d.slope, roof), (rear - d.slope, roof), (rear, belt + 2)]
    pen.polygon(cabin, "#cfe6f5", paint, width=5)
    pen.line([((front + rear) / 2, roof), ((front + rear) / 2, belt)], paint, width=4)
    pen.rounded_rectangle((left, belt, left + d.length, floor), int(2 + 12 * age), paint)
    pen.ellipse((left + 2, belt + 5, left + 12 + 14 * age, belt + 15 - 5 * age), "#ffe066")
    for axle in (left + 0.2 * d.length, left + 0.8 * d.length):
        pen.circle((axle, floor), d.wheel, "#1c1c1c")
        pen.circle((axle, floor), d.wheel * (0.35 + 0.35 * age), "#d0d0d0")
    image = image.resize((size, size), Image.Resampling.LANCZOS)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else image


def write_cars(
    folder: str | Path,
    *,
    per_cell: int = 16,
    years: Sequence[int] = YEARS,
    size: int = 128,
    seed: int = 0,
) -> Path:
    """Write ``photos/<model>/<year>/`` and a manifest of them, and return the manifest's path."""
    folder = Path(folder)
    rng = np.random.default_rng(seed)
    lines = [csv_line(["path", "label", "year"])]
    for model, (_, _, launch) in MODELS.items():
        for year in (year for year in years if year >= launch):
            (folder / "photos" / model / str(year)).mkdir(parents=True, exist_ok=True)
            for i in range(per_cell):
                path = f"photos/{model}/{year}/{i}.png"
                draw_car(model, year, rng, size).save(folder / path)
                lines.append(csv_line([path, model, year]))
    (folder / "manifest.csv").write_text("".join(lines), "utf-8")
    return folder / "manifest.csv"
