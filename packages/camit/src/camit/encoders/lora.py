"""LoRA (Hu et al., ICLR 2022) on an encoder's self-attention, trained on labels through peft.

As in the authors' code the head is a scaled cosine, where the appendix has a linear one. Unlike
that code, it does not adapt the patch convolution, which shares a name with attention's output.
"""

import re
from collections.abc import Sequence

import peft
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from .._shared.errors import InputError
from .._shared.vision.encoder import Encoder
from ..training.loop import Task, cosine

RANK, ALPHA, DROPOUT = 8, 16, 0.1


def add_adapters(encoder: Encoder) -> peft.LoraModel:
    """Freeze all but new adapters, in place. The result's ``merge_and_unload`` folds them in."""
    tower = encoder.backend.image_tower()
    modules, parameters, whole = [], [], set()
    for name, layer in tower.named_modules():
        if name.rpartition(".")[0] in whole or not re.search(
            r"(^|\.)(self_)?(attn|attention)(\.|$)", name
        ):
            continue
        if isinstance(layer, nn.Linear | nn.MultiheadAttention):
            # MultiheadAttention never calls its out_proj, so an adapter on that would not learn.
            modules.append(name)
            whole.add(name)
        elif getattr(layer, "in_proj_weight", None) is not None:  # open_clip's own attention
            parameters += [f"{name}.in_proj_weight", f"{name}.out_proj.weight"]
            whole.add(name)
    if not modules and not parameters:
        raise InputError(f"{encoder.name} has no attention layers. Choose a ViT as --encoder.")
    config = peft.LoraConfig(
        r=RANK,
        lora_alpha=ALPHA,
        # peft has no dropout for adapters on bare weights.
        lora_dropout=0.0 if parameters else DROPOUT,
        target_modules=modules,
        target_parameters=parameters or None,
    )
    return peft.LoraModel(tower, config, "default")


class Lora(Task):
    """`head` is a row for each class (C, D), and `scale` multiplies the cosines."""

    smaller = "--batch-size or --resolution"

    def __init__(
        self, encoder: Encoder, head: Tensor, scale: float, *, epochs: int, adamw: bool
    ) -> None:
        super().__init__()
        self.encoder, self.epochs, self.adamw = encoder, epochs, adamw
        self.merge = add_adapters(encoder).merge_and_unload
        self.head, self.scale = nn.Parameter(head), nn.Parameter(torch.tensor(scale))

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        features = self.encoder(pixels).float()
        with torch.autocast(pixels.device.type, enabled=False):
            return cross_entropy(self.scale * normalize(features) @ normalize(self.head).T, labels)

    def optimiser(self, lr: float) -> torch.optim.Optimizer:
        learned: Sequence[Tensor] = [p for p in self.parameters() if p.requires_grad]
        if self.adamw:
            return torch.optim.AdamW(learned, lr, weight_decay=0)
        return torch.optim.SGD(learned, lr, momentum=0.9, weight_decay=5e-4)

    def rate(self) -> float:
        return cosine(int(self.epoch) / self.epochs)
