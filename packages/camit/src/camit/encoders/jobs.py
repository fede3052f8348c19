"""One job starts from an encoder, trains on some crops, and leaves an encoder's folder."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_model
from torch.nn.functional import normalize

from .._shared.errors import InputError, argument
from .._shared.state import atomic_folder, load_state, locked, save_state
from .._shared.vision.backends import new_vit, read_moco
from .._shared.vision.checkpoint import (
    TRAINING_FILE,
    TRAINING_VERSION,
    Checkpoint,
    locate,
    training_record,
)
from .._shared.vision.embedder import batched
from .._shared.vision.encoder import Encoder
from ..dataset.boxes import Box
from ..training.crops import Crops, digest, random_crop
from ..training.loop import Log, accelerator_for, as_arrays, as_tensors, train
from ..training.recipe import Recipe
from .lora import Lora
from .moco import MoCo, initialise
from .presets import Preset

# What only further training needs: MoCo's projector and predictor, or LoRA's head.
_HEADS, _KIND, _VERSION = "heads.npz", "camit heads", 1
_LEAST_KEPT_SIDE = 64  # so that a small view of a tiny model's crop still has detail
_LORA_LEAST_AREA = 0.9  # as in the authors' code
_CROPS_PER_MEAN = 32  # enough for a head's start
_MEANS_SCALE = 16.0  # cosines to class means differ by little, so they start magnified
_Trained = tuple[Encoder, Log, dict[str, Any]]


@dataclass(kw_only=True)
class Jobs:
    """Each method gives the folder's record. One that is finished is not run again.

    `tested` holds a digest of each year's test boxes, so that a later change of split is noticed.
    """

    preset: Preset
    resolution: int | None
    tested: Mapping[str, str]

    def new(self, out: Path, seed: int, device: str) -> str:
        """Write an untrained ViT."""
        accelerator, _ = accelerator_for(device)
        if accelerator.is_main_process:
            size, patch, *shape = self.preset.vit
            if (self.resolution or size) % patch:
                raise InputError(
                    f"{argument('resolution')} must be a multiple of the patch size, {patch}."
                )
            torch.manual_seed(seed)
            vit, config = new_vit(self.resolution or size, patch, *shape)
            initialise(vit)
            with atomic_folder(out) as draft:
                save_model(vit, str(draft / "model.safetensors"))
                (draft / "config.json").write_text(config, "utf-8")
        accelerator.wait_for_everyone()
        return str(out)

    def copy(self, start: str, out: Path, recipe: Recipe) -> dict[str, Any]:
        """The start itself, as the first year of a series."""

        def work(encoder: Encoder, base: Checkpoint, *_: object) -> _Trained:
            return encoder, Log(), {"moco": as_arrays(_moco_heads(base))}

        return self._run("static", start, [], out, recipe, work)

    def moco(
        self, start: str, boxes: Sequence[Box], out: Path, recipe: Recipe, warmup: float
    ) -> dict[str, Any]:
        def work(
            encoder: Encoder, base: Checkpoint, checkpoint: Path, identity: dict[str, Any]
        ) -> _Trained:
            if base.library not in ("timm", "moco"):
                raise InputError(
                    f"MoCo cannot go on from {start}. Name a MoCo or timm {argument('encoder')}."
                )
            task = MoCo(
                encoder,
                self.preset.projector,
                _moco_heads(base),
                epochs=recipe.epochs,
                warmup=warmup,
                colourless=self.preset.colourless,
            )
            crops = Crops(boxes, max(encoder.size, _LEAST_KEPT_SIDE))

            def load(i: int, rng: np.random.Generator) -> list[np.ndarray]:
                image, _ = crops.get(i)
                return [
                    random_crop(image, encoder.size, self.preset.least_area, rng) for _ in range(2)
                ]

            scaled = recipe.but(lr=recipe.lr * recipe.batch_size / 256)
            log = train(
                task, load, len(boxes), scaled, checkpoint, identity, title=f"MoCo, {out.name}"
            )
            return encoder, log, {"moco": as_arrays(task.heads.state_dict())}

        return self._run("moco", start, boxes, out, recipe, work)

    def lora(
        self,
        start: str,
        boxes: Sequence[Box],
        out: Path,
        recipe: Recipe,
        *,
        keep_head: bool = False,
    ) -> dict[str, Any]:
        def work(
            encoder: Encoder, base: Checkpoint, checkpoint: Path, identity: dict[str, Any]
        ) -> _Trained:
            crops, adamw = Crops(boxes, encoder.size), self.preset.adamw
            before = _heads(base).get("lora") if keep_head else None
            classes, head, scale = _lora_head(encoder, crops, before, from_means=adamw)
            task = Lora(encoder, head, scale, epochs=recipe.epochs, adamw=adamw)
            index = {name: i for i, name in enumerate(classes)}

            def load(i: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
                image, box = crops.get(i)
                return random_crop(image, encoder.size, _LORA_LEAST_AREA, rng), index[box.label]

            log = train(
                task, load, len(boxes), recipe, checkpoint, identity, title=f"LoRA, {out.name}"
            )
            task.merge()
            kept = {
                "classes": classes,
                "head": task.head.detach().cpu().numpy(),
                "scale": task.scale.item(),
            }
            return encoder, log, {"lora": kept}

        return self._run("lora", start, boxes, out, recipe, work)

    def _run(
        self,
        method: str,
        start: str,
        boxes: Sequence[Box],
        out: Path,
        recipe: Recipe,
        work: Callable[..., _Trained],
    ) -> dict[str, Any]:
        accelerator, device = accelerator_for(recipe.device)
        base, checkpoint = locate(start), out.with_name(f"{out.name}.checkpoint.npz")
        resolution = self.resolution or base.resolution
        shape = [self.preset.adamw, *self.preset.projector, self.preset.least_area]
        identity = {
            "method": method,
            "start": base.fingerprint,
            "set of crops": digest(boxes),
            "resolution": resolution,
            "preset": shape,
        }
        settings = {key: getattr(recipe, key) for key in ("epochs", "batch_size", "lr", "seed")}
        with locked(out) if accelerator.is_main_process else nullcontext():
            done = _finished(out, {**identity, **(settings if boxes else {})})
            accelerator.wait_for_everyone()
            if not done:
                encoder = Encoder(base, device=str(device), resolution=resolution)
                torch.manual_seed(recipe.seed)
                encoder, log, heads = work(encoder, base, checkpoint, identity)
                record = {
                    "version": TRAINING_VERSION,
                    **identity,
                    **settings,
                    "start_name": start,
                    "samples": len(boxes),
                    "processes": accelerator.num_processes,
                    "tested": {y: self.tested.get(y) for y in sorted({str(b.year) for b in boxes})}
                    | (training_record(base.folder).get("tested") or {}),
                    "log": asdict(log),
                }
                if accelerator.is_main_process:
                    _save(encoder, base, out, record, heads)
                    checkpoint.unlink(missing_ok=True)
        accelerator.wait_for_everyone()
        return {"folder": str(out), **training_record(out)}


def _finished(out: Path, wanted: Mapping[str, Any]) -> bool:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return False
    if not (record := training_record(out)):
        raise InputError(f"{out} exists, and is not a trained encoder. Name a new folder.")
    if other := [key for key, value in wanted.items() if record.get(key) != value]:
        raise InputError(f"{out} was trained with another setting ({other[0]}). Name a new folder.")
    return True


def _save(
    trained: Encoder, base: Checkpoint, out: Path, record: dict[str, Any], heads: dict[str, Any]
) -> None:
    # Into a copy at the model's own size: positions resized twice would not be the same.
    backend = Encoder(Checkpoint(base.name, base.folder, base.library, ""), device="cpu").backend
    shapes = {name: value.shape for name, value in backend.state_dict().items()}
    fitting = {k: v for k, v in trained.backend.state_dict().items() if v.shape == shapes[k]}
    backend.load_state_dict(fitting, strict=False)
    if out.is_dir():
        out.rmdir()  # it is empty, and the new folder then appears whole or not at all
    with atomic_folder(out) as draft:
        for file in base.folder.iterdir() if base.folder.is_dir() else ():
            if file.suffix in (".json", ".txt", ".model") and ".index." not in file.name:
                shutil.copyfile(file, draft / file.name)
        backend.save(draft)
        save_state(draft / _HEADS, heads, kind=_KIND, version=_VERSION)
        (draft / TRAINING_FILE).write_text(json.dumps(record, indent=1), "utf-8")


def _heads(base: Checkpoint) -> dict[str, Any]:
    path = base.folder / _HEADS
    return load_state(path, kind=_KIND, version=_VERSION) if path.is_file() else {}


def _moco_heads(base: Checkpoint) -> dict[str, torch.Tensor]:
    if base.library != "moco":
        return as_tensors(_heads(base).get("moco", {}))
    named = {
        k.replace("base_encoder.head.", "projector."): v for k, v in read_moco(base.folder).items()
    }
    heads = {k: v for k, v in named.items() if k.startswith(("projector.", "predictor."))}
    return heads if "predictor.0.weight" in heads else {}


def _lora_head(
    encoder: Encoder, crops: Crops, before: Mapping[str, Any] | None, *, from_means: bool
) -> tuple[list[str], torch.Tensor, float]:
    """The earlier head with a row for each new class: its classes, rows (C, D) and scale."""
    rows = (
        dict(zip(before["classes"], torch.from_numpy(before["head"]), strict=True))
        if before
        else {}
    )
    members: dict[str, list[int]] = {}
    for i, box in enumerate(crops.boxes):
        members.setdefault(box.label, []).append(i)

    def embed(indices: list[int]) -> torch.Tensor:
        pixels = ([encoder.prepare(crops.image(i)) for i in part] for part in batched(indices, 32))
        return torch.cat([torch.from_numpy(encoder.encode(np.stack(part))) for part in pixels])

    width = embed([0]).shape[1]
    for name in sorted(members.keys() - rows.keys()):
        if from_means:
            rows[name] = normalize(normalize(embed(members[name][:_CROPS_PER_MEAN])).mean(0), dim=0)
        else:
            rows[name] = (2 * torch.rand(width) - 1) / width**0.5
    scale = before["scale"] if before else _MEANS_SCALE if from_means else 1.0
    return list(rows), torch.stack(list(rows.values())), scale
