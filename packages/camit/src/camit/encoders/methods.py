"""``camit train``: which crops each method trains on, and from which start."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from .._shared.errors import InputError, argument, choose
from .._shared.shell import command_line
from ..dataset.boxes import Box
from ..dataset.splitting import training_boxes
from ..listing import Listing
from ..pipeline.opening import open_catalog
from ..training.curves import Trained, draw_curves, training_summary, training_table
from ..training.recipe import Recipe
from .jobs import Jobs
from .presets import METHODS, PRESETS, Preset
from .reservoir import reservoir
from .series import split_digests, yearly_encoders

LORA_START = "facebook/dinov2-small"
Records = Iterator[dict[str, Any]]


class TrainingSettings(TypedDict, total=False):
    """The fields of a preset's `Recipe` that a user may replace. None keeps the preset's value."""

    epochs: int | None
    batch_size: int | None
    lr: float | None
    precision: str
    device: str
    seed: int


def train_encoder(
    dataset: str | Path,
    out: str | Path,
    *,
    method: str,
    encoder: str | None = None,
    years: Sequence[int] = (),
    preset: str = "paper",
    resolution: int | None = None,
    **settings: Unpack[TrainingSettings],
) -> Listing[Trained]:
    """Write an encoder's folder, or for a yearly method a folder of them. A rerun resumes.

    Test crops, and crops that share a photo, a group or a copy with one, are never used.

    Args:
        dataset: The folder of a data set that is split.
        out: The folder to write. Every `encoder` argument takes it.
        method: ``moco`` or ``lora``; or by year ``reservoir``, ``sequential-lora`` or
            ``reservoir-lora``.
        encoder: Where to start. By default a new ViT for MoCo, and DINOv2-small for LoRA.
        years: The years to train on, if not the method's own.
        preset: ``paper``, ``paper-base``, ``adamw`` (for DINOv2) or ``tiny`` (for a CPU).
        resolution: The input's side in pixels, if not the encoder's own.
        **settings: In place of the preset's: ``epochs``; ``batch_size``, over all processes;
            ``lr``, which for MoCo is for a batch of 256; ``precision``, one of ``auto``, ``fp32``,
            ``bf16`` and ``fp16``; ``device``; and ``seed``.

    Returns:
        A record for each encoder that was written, with its curves.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=4, years=[2015], size=32))
        >>> _ = camit.split("ds", test_per_cell=1)
        >>> done = camit.train_encoder(
        ...     "ds", "moco", method="moco", preset="tiny", epochs=2, batch_size=8
        ... )
        >>> done.results[0]["samples"], len(done.results[0]["log"]["loss"])
        (15, 2)
    """
    if unknown := settings.keys() - TrainingSettings.__optional_keys__:
        raise TypeError(f"train_encoder() got an unexpected keyword argument {min(unknown)!r}")
    method = choose({name: name for name in METHODS}, method, "method")
    chosen = choose(PRESETS, preset, "preset")
    with open_catalog(Path(dataset)) as catalog:
        boxes, tested = training_boxes(catalog), split_digests(catalog)
    present = sorted({box.year for box in boxes})
    if not present:
        raise InputError(
            f"{dataset} has no crops to train on. See `camit status {command_line(dataset)}`."
        )
    if absent := set(years) - set(present):
        raise InputError(
            f"{dataset} has no training crops of {min(absent)}. "
            f"Change {argument('years', '--year')}."
        )
    base = {"moco": chosen.moco, "reservoir": chosen.reservoir}.get(method, chosen.lora)
    # Unlabelled years before the first labelled one belong to the static encoder.
    first = min((box.year for box in boxes if box.label), default=None)
    plan = _Plan(
        Jobs(preset=chosen, resolution=resolution, tested=tested),
        chosen,
        base.but(**settings),
        boxes,
        sorted(set(years)),
        [year for year in present if year >= (first or 0)],
        encoder,
        Path(out).resolve(),
    )
    records = list(getattr(plan, method.replace("-", "_"))())
    config = {"dataset": dataset, "method": method, "preset": preset, **vars(plan.recipe)}
    return Listing(
        [training_table(records, "Give the folder to any --encoder.")],
        config,
        records,
        draw=partial(draw_curves, records),
        summary=training_summary(records),
    )


@dataclass
class _Plan:
    """`asked` is what the user gave as years, and `years` runs from the first labelled one."""

    jobs: Jobs
    preset: Preset
    recipe: Recipe
    boxes: list[Box]
    asked: list[int]
    years: list[int]
    start: str | None
    out: Path

    def moco(self) -> Records:
        last = self.years[0] if any(box.label for box in self.boxes) else self.years[-1]
        boxes = [b for b in self.boxes if (b.year in self.asked if self.asked else b.year <= last)]
        self.recipe.check_size(
            len(boxes), f"crops of {'those years' if self.asked else f'the years to {last}'}"
        )
        fresh = self.out.with_name(f"{self.out.name}.start")
        start = self.start or self.jobs.new(fresh, self.recipe.seed, self.recipe.device)
        yield self.jobs.moco(start, boxes, self.out, self.recipe, self.preset.warmup)

    def lora(self) -> Records:
        boxes = self._labelled(self.asked or self.years[:1])
        yield self.jobs.lora(self.start or LORA_START, boxes, self.out, self.recipe)

    def sequential_lora(self) -> Records:
        start = self.start or LORA_START
        sets = {year: self._labelled([year]) for year in self.asked or self.years}
        for i, (year, boxes) in enumerate(sets.items()):
            yield self.jobs.lora(start, boxes, self.out / str(year), self.recipe, keep_head=i > 0)
            start = str(self.out / str(year))

    def reservoir(self) -> Records:
        if not self.start:
            raise InputError(
                "The reservoir starts from a static MoCo encoder. "
                f"Give it as {argument('encoder')}."
            )
        sizes = {"per_year": self.preset.per_year, "memory": self.preset.memory}
        for year in self.asked or self.years:
            if year <= self.years[0]:
                yield self.jobs.copy(self.start, self.out / str(year), self.recipe)
                continue
            boxes = reservoir(self.boxes, year, **sizes, seed=self.recipe.seed)
            self.recipe.check_size(len(boxes), f"crops in the reservoir of {year}")
            yield self.jobs.moco(self.start, boxes, self.out / str(year), self.recipe, warmup=0)

    def reservoir_lora(self) -> Records:
        series, years = yearly_encoders(self.start or ""), self.asked or self.years
        if absent := [year for year in years if year not in series]:
            raise InputError(
                f"{argument('encoder')} must be the folder that the method reservoir wrote, "
                f"with the year {absent[0]}."
            )
        for year in years:
            boxes = self._labelled([y for y in self.years if y <= year] or [year], gaps=True)
            yield self.jobs.lora(series[year], boxes, self.out / str(year), self.recipe)

    def _labelled(self, years: list[int], *, gaps: bool = False) -> list[Box]:
        boxes = [box for box in self.boxes if box.label and box.year in years]
        if bare := set(years[-1:] if gaps else years) - {box.year for box in boxes}:
            raise InputError(
                f"{min(bare)} has no labelled training crops. Label some, or list the other years "
                f"with {argument('years', '--year')}."
            )
        self.recipe.check_size(len(boxes), f"labelled crops for {years[-1]}")
        return boxes
