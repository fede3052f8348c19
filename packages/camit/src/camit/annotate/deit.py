"""The paper's student: a whole ViT fine-tuned with DeiT's recipe (Touvron et al., ICML 2021)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from timm.layers import DropPath
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torchvision.transforms import v2

from .._shared.errors import InputError
from .._shared.vision.checkpoint import locate
from .._shared.vision.embedder import batched
from .._shared.vision.encoder import Encoder
from ..dataset.boxes import Box
from ..training.crops import Crops, digest, random_crop
from ..training.loop import train
from ..training.recipe import Recipe
from ..training.task import Task, cosine

LR, WARMUP_LR, FLOOR_LR = 5e-4, 1e-6, 1e-5  # for a batch of 512
WARMUP = 5 / 150
DROP_PATH, SMOOTHING, WEIGHT_DECAY = 0.1, 0.1, 0.05


class Deit(Task):
    def __init__(self, encoder: Encoder, classes: int, epochs: int) -> None:
        super().__init__()
        model = encoder.backend.model
        self.encoder, self.epochs = encoder.requires_grad_(True), epochs
        self.head = nn.Linear(getattr(model, "head_hidden_size", model.num_features), classes)
        blocks = [block for block in model.modules() if hasattr(block, "drop_path1")]
        for block, rate in zip(
            blocks, np.linspace(0, DROP_PATH, len(blocks)).tolist(), strict=True
        ):
            block.drop_path1, block.drop_path2 = DropPath(rate), DropPath(rate)
        self.augment = v2.Compose(
            [v2.RandomHorizontalFlip(), v2.RandAugment(2, 9), v2.RandomErasing(0.25, value=124)]
        )
        self.mix = v2.RandomChoice(
            [v2.MixUp(alpha=0.8, num_classes=classes), v2.CutMix(num_classes=classes)]
        )

    def to_save_memory(self) -> str:
        return "Lower students.batch_size in camit.toml"

    def logits(self, pixels: Tensor) -> Tensor:
        return self.head(self.encoder(pixels)).float()

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            mixed, targets = self.mix(
                torch.stack([self.augment(one) for one in pixels]).float(), labels
            )
        return cross_entropy(self.logits(mixed), targets, label_smoothing=SMOOTHING)

    def optimiser(self, lr: float) -> torch.optim.Optimizer:
        # Matrices and convolutions decay; biases, norms and tokens do not.
        decaying = [p for p in self.parameters() if p.ndim in (2, 4)]
        others = [p for p in self.parameters() if p.ndim not in (2, 4)]
        groups = [
            {"params": decaying, "weight_decay": WEIGHT_DECAY},
            {"params": others, "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, lr)

    def rate(self) -> float:
        done = self.epoch / self.epochs
        if done < WARMUP:
            return (WARMUP_LR + (LR - WARMUP_LR) * done / WARMUP) / LR
        return (FLOOR_LR + (LR - FLOOR_LR) * cosine(done)) / LR


def deit_probabilities(
    boxes: Sequence[Box],
    y: np.ndarray,
    folds: np.ndarray,
    *,
    encoder: str,
    epochs: int,
    batch_size: int,
    device: str,
    home: Path,
) -> np.ndarray:
    """Probabilities (N, C), each row's from a model that did not see its fold.

    Each fold's checkpoint stays in `home`, so a rerun trains only what is not finished.
    """
    base = locate(encoder)
    if base.library not in ("timm", "moco"):
        raise InputError(
            f"DeiT cannot start from {base.name}. Set students.encoder to a MoCo or timm model."
        )
    lr = LR * batch_size / 512
    recipe = Recipe(epochs=epochs, batch_size=batch_size, lr=lr, device=device)
    found = np.zeros((len(y), y.max() + 1), np.float32)
    for fold in np.unique(folds):
        rows, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(rows) < recipe.batch_size:
            raise InputError(
                f"A fold has {len(rows):,} crops, too few for a batch. Lower students.batch_size."
            )
        taught = [boxes[i]._replace(label=str(y[i])) for i in rows.tolist()]
        torch.manual_seed(0)
        task = Deit(Encoder(base, device=device), found.shape[1], recipe.epochs)
        _fit(
            task,
            taught,
            recipe,
            home / f"{base.fingerprint[:8]}-{digest(taught)}-{recipe.epochs}.npz",
            f"DeiT, fold {fold + 1}",
        )
        crops = Crops([boxes[i] for i in held.tolist()], task.encoder.size)
        for part in batched(range(len(held)), 64):
            pixels = np.stack([task.encoder.prepare(crops.image(i)) for i in part])
            with torch.no_grad():
                found[held[part]] = task.logits(torch.from_numpy(pixels)).softmax(1).cpu().numpy()
        found[held[sorted(crops.bad)]] = 0
    return found


def _fit(task: Deit, boxes: list[Box], recipe: Recipe, checkpoint: Path, title: str) -> None:
    crops = Crops(boxes, task.encoder.size)

    def load(i: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        image, box = crops.get(i)
        return random_crop(image, task.encoder.size, 0.08, rng), int(box.label)

    train(task, load, len(boxes), recipe, checkpoint, {}, title=title)
