"""``camit generate train``: LoRA on a pipeline's UNet, with the year in the caption or without."""

import math
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch

from .._shared.errors import InputError, argument
from .._shared.shell import command_line
from .._shared.state import atomic_folder, locked
from ..encoders.series import split_digests
from ..extras import need
from ..listing import Listing
from ..pipeline.building import find_faces
from ..pipeline.opening import open_catalog
from ..training.crops import digest
from ..training.curves import draw_curves, training_summary, training_table
from ..training.loop import Log, accelerator_for, train
from ..training.recipe import Recipe
from .denoising import Denoising, add_adapters
from .latents import READY, VIEWS, cached_latents, checksum, text_embeddings
from .photos import whole_photos
from .pipeline import FILE, Adapter, Sampler, caption, load_pipeline, sheet

_PREVIEWS = 10


def train_adapter(
    dataset: Path,
    out: Path,
    recipe: Recipe,
    *,
    pipeline: str,
    year_aware: bool = True,
    rank: int = 64,
    min_snr: float | None = None,
    resolution: int | None = None,
    keep_faces: bool = False,
) -> Listing:
    """Write an adapter's folder. A rerun resumes, also with more epochs."""
    diffusers = need("diffusers", "generate")
    accelerator, device = accelerator_for(recipe.device)
    checkpoint = out / "checkpoint.npz"
    if (out / FILE).exists() and not checkpoint.exists():
        raise InputError(
            f"{out} holds an adapter, and no checkpoint to go on from. Name a new folder."
        )
    with locked(out) if accelerator.is_main_process else nullcontext():
        recipe.check_size(len(whole_photos(dataset)[0]), "labelled training photos")
        pipe = load_pipeline(pipeline, device)
        size = resolution or pipe.unet.config.sample_size * pipe.vae_scale_factor
        if size % 8:
            raise InputError(f"{argument('resolution')} must be a multiple of 8.")
        if not keep_faces:
            find_faces(dataset, alone=accelerator.num_processes == 1)
        with open_catalog(dataset) as catalog:
            tested = split_digests(catalog)
        photos = whole_photos(dataset)[0]
        cache = cached_latents(pipe, photos, size, accelerator)
        rows = np.flatnonzero(cache["state"] == READY)
        captions = [caption(box.label, box.year if year_aware else None) for box in photos]
        texts = text_embeddings(pipe, captions)
        latents = np.asarray(cache["latents"])
        classes: dict[str, set[int]] = {}
        for box in photos:
            classes.setdefault(box.label, set()).add(box.year)
        name = str(Path(pipeline).resolve()) if Path(pipeline).is_dir() else pipeline
        adapter = Adapter(
            name, year_aware, size, {label: sorted(own) for label, own in sorted(classes.items())}
        )
        identity = {
            "pipeline": checksum(pipe.unet),
            "set of photos": digest(photos),
            "caption": caption("x", 1 if year_aware else None),
            "rank": rank,
            "resolution": size,
        }
        torch.manual_seed(recipe.seed)
        add_adapters(pipe.unet, rank)
        task = Denoising(
            pipe.unet, diffusers.DDPMScheduler.from_config(pipe.scheduler.config), min_snr
        )

        def load(i: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            return latents[rows[i], rng.integers(VIEWS)], texts[captions[rows[i]]]

        def preview(log: Log) -> None:
            if (
                accelerator.is_main_process
                and log.epoch % math.ceil(recipe.epochs / _PREVIEWS) == 0
            ):
                label = Counter(box.label for box in photos).most_common(1)[0][0]
                _preview(pipe, adapter, label, out / "samples" / f"epoch-{log.epoch:04}.png")

        log = train(task, load, len(rows), recipe, checkpoint, identity, after_epoch=preview)
        adapter.training = {
            **asdict(recipe),
            "tested": tested,
            "rank": rank,
            "min_snr": min_snr,
            "samples": len(rows),
            "processes": accelerator.num_processes,
            "log": asdict(log),
        }
        if accelerator.is_main_process:
            weights = diffusers.utils.convert_state_dict_to_diffusers(
                peft.get_peft_model_state_dict(pipe.unet)
            )
            with atomic_folder(out) as draft:
                type(pipe).save_lora_weights(draft, unet_lora_layers=weights)
                (draft / FILE).write_text(adapter.text(), "utf-8")
    records = [{"folder": str(out), **adapter.training}]
    table = training_table(records, f"Next: camit generate sample {command_line(out)} --class NAME")
    config = {"dataset": dataset, "pipeline": name, "year_aware": year_aware}
    return Listing(
        [table],
        config,
        records,
        draw=partial(draw_curves, records),
        summary=training_summary(records),
    )


def _preview(pipeline: Any, adapter: Adapter, label: str, path: Path) -> None:
    """One seed in four years of one class; or four seeds, if there are no years."""
    own = adapter.classes[label]
    years = [own[i * (len(own) - 1) // 3] for i in range(4)]
    orders = [
        (caption(label, y), 0) if adapter.year_aware else (caption(label, None), i)
        for i, y in enumerate(years)
    ]
    pipeline.unet.eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    sampler = Sampler(batch_size=1, steps=20, guidance=3)  # quick, since training waits for it
    row = list(sampler.draw(pipeline, adapter.resolution, orders))
    sheet([row]).save(path)
