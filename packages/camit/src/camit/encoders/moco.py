"""MoCo v3 (Chen, Xie and He, ICCV 2021), written from its formulas.

The authors' checkpoints, and those of CaMiT made with their code, are not for commercial use.
"""

import copy
import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from .._shared.vision.encoder import Encoder
from ..training.task import Task, cosine
from .augment import distort

TAU = 0.2
WEIGHT_DECAY = 0.1


def contrastive_loss(q: Tensor, k: Tensor) -> Tensor:
    """ℓ(q, k) for queries and keys (N, P). The other processes' keys are negatives too."""
    keys = gather(normalize(k.float()))
    own = torch.arange(len(q), device=q.device) + len(q) * PartialState().process_index
    with torch.autocast(q.device.type, enabled=False):
        return 2 * TAU * cross_entropy(normalize(q.float()) @ keys.T / TAU, own)


def momentum(done: float) -> float:
    """From 0.99 up to 1."""
    return 1 - 0.01 * cosine(done)


def positions(grid: int, width: int) -> Tensor:
    """Fixed sine and cosine positions, (1, 1 + grid², width); zeros for the class token."""
    omega = 10_000 ** -(torch.arange(width // 4) / (width // 4))
    angles = [
        axis.flatten()[:, None] * omega
        for axis in torch.meshgrid(*[torch.arange(grid)] * 2, indexing="ij")
    ]
    table = torch.cat([wave(angle) for angle in angles for wave in (torch.sin, torch.cos)], 1)
    return torch.cat([torch.zeros(1, width), table])[None]


@torch.no_grad()
def initialise(vit: Any) -> None:
    """Give a timm ViT the start that MoCo v3 does."""
    for name, layer in vit.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            for weight in layer.weight.flatten(1).chunk(3 if name.endswith("qkv") else 1):
                nn.init.xavier_uniform_(weight)
            if layer.bias is not None:
                layer.bias.zero_()
    vit.cls_token.normal_(std=1e-6)
    vit.pos_embed.copy_(positions(math.isqrt(vit.pos_embed.shape[1] - 1), vit.embed_dim))


def mlp(*widths: int) -> nn.Sequential:
    """Batch norm after every layer; the last has no scale, shift or ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-2], nn.BatchNorm1d(widths[-1], affine=False))


class MoCo(Task):
    """`heads` holds the projector and predictor of an earlier run, if there was one."""

    def __init__(
        self,
        encoder: Encoder,
        sizes: tuple[int, int],
        heads: Mapping[str, Tensor],
        *,
        epochs: int,
        warmup: float,
        colourless: float,
    ) -> None:
        super().__init__()
        hidden, out = heads["predictor.0.weight"].shape if heads else sizes
        vit = encoder.backend.model
        projector = mlp(vit.num_features, hidden, hidden, out)
        self.heads = nn.ModuleDict({"projector": projector, "predictor": mlp(out, hidden, out)})
        if heads:
            self.heads.load_state_dict(heads)
        self.encoder = encoder
        self.target = copy.deepcopy(nn.Sequential(encoder, projector)).requires_grad_(False)
        for name, parameter in vit.named_parameters():
            # A random, frozen patch embedding is what keeps the training stable.
            parameter.requires_grad_(not name.startswith(("patch_embed", "pos_embed")))
        self.epochs, self.warmup = epochs, warmup
        self.distort = partial(distort, colourless=colourless)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        projector, predictor = self.heads.values()
        with torch.no_grad():
            with torch.autocast(first.device.type, enabled=False):
                views = (
                    self.distort(first, blur=1, solarise=0),
                    self.distort(second, blur=0.1, solarise=0.2),
                )
            online = [*self.encoder.parameters(), *projector.parameters()]
            for slow, fast in zip(self.target.parameters(), online, strict=True):
                slow.lerp_(fast, 1 - momentum(self.epoch / self.epochs))
            k1, k2 = map(self.target, views)
        q1, q2 = (predictor(projector(self.encoder(view))) for view in views)
        return contrastive_loss(q1, k2) + contrastive_loss(q2, k1)

    def optimiser(self, lr: float) -> torch.optim.Optimizer:
        learned = [p for p in self.parameters() if p.requires_grad]
        return torch.optim.AdamW(learned, lr, weight_decay=WEIGHT_DECAY)

    def rate(self) -> float:
        done = self.epoch / self.epochs
        return (
            done / self.warmup
            if done < self.warmup
            else cosine((done - self.warmup) / (1 - self.warmup))
        )

    def changing(self) -> dict[str, Tensor]:
        return self.state_dict()  # the target changes without gradients
