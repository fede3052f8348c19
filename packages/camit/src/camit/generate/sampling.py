"""``camit generate sample``: one class in some years. Each seed is a row of the timeline."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from .._shared.console import progress
from .._shared.filenames import distinct_name
from .._shared.state import atomic_write
from .pipeline import Adapter, Sampler, caption, sheet


def sample(
    folder: Path,
    label: str,
    out: Path,
    sampler: Sampler,
    *,
    years: Sequence[int] = (),
    seeds: Sequence[int] = (0,),
    pipeline: str | None = None,
) -> Path:
    """Write an image for each year and seed, and return the path of their timeline.

    Without `years`, it takes all that the class was trained on.
    """
    adapter = Adapter.read(folder)
    label = adapter.find(label, years)
    asked: Sequence[int | None] = (
        (years or adapter.classes[label]) if adapter.year_aware else [None]
    )
    pipe = sampler.load(pipeline or adapter.pipeline, folder, checked=True)
    name, rows = distinct_name(label), []
    with progress("Sampling", len(seeds) * len(asked)) as advance:
        for seed in seeds:
            row = []
            orders = [(caption(label, year), seed) for year in asked]
            for year, image in zip(
                asked, sampler.draw(pipe, adapter.resolution, orders), strict=True
            ):
                with atomic_write(out / f"{name}-{year or 'any-year'}-seed{seed}.png") as file:
                    image.save(file, "PNG")
                row.append(_dated(image, year))
                advance(1)
            rows.append(row)
    with atomic_write(timeline := out / f"{name}-timeline.png") as file:
        sheet(rows).save(file, "PNG")
    return timeline


def _dated(image: Image.Image, year: int | None) -> Image.Image:
    side = min(max(image.width, 128), 256)
    tile = image.resize((side, side), Image.Resampling.LANCZOS)
    ImageDraw.Draw(tile).text(
        (5, 3), str(year or ""), "black", font_size=14, stroke_width=2, stroke_fill="white"
    )
    return tile
