"""LoRA (Hu et al., ICLR 2022) on an encoder's self-attention, trained on labels through peft.

As in the authors' code the head is a scaled cosine, where the appendix has a linear one. Unlike
that code, it does not adapt the patch convolution, which shares a name with attention's output.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import peft
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from .._shared.errors import InputError, argument
from .._shared.vision.encoder import Encoder
from ..training.task import Task, cosine

RANK, ALPHA, DROPOUT = 8, 16, 0.1


def add_adapters(encoder: Encoder) -> Callable[[], None]:
    """Freeze all but new adapters, in place. Calling the result folds them into the weights."""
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
            parameters.append(name)
    if not modules:
        raise InputError(
            f"{encoder.name} has no attention layers. Choose a ViT as {argument('encoder')}."
        )
    config = partial(peft.LoraConfig, r=RANK, lora_alpha=ALPHA)
    outer = peft.LoraModel(tower, config(lora_dropout=DROPOUT, target_modules=modules), "default")
    # peft cannot adapt a bare weight and a layer inside its owner together, nor give it dropout.
    # So each owner is wrapped afterwards, and unwrapped first.
    wrapped = {}
    for name in parameters:
        holder = nn.ModuleDict({"attn": tower.get_submodule(name)})
        wrapped[name] = peft.LoraModel(
            holder, config(target_modules=[], target_parameters=["attn.in_proj_weight"]), "default"
        )
        tower.set_submodule(name, holder["attn"])

    def merge() -> None:
        for name, inner in wrapped.items():
            tower.set_submodule(name, inner.merge_and_unload()["attn"])
        outer.merge_and_unload()

    return merge


class Lora(Task):
    """`head` is a row for each class (C, D), and `scale` multiplies the cosines."""

    def __init__(
        self, encoder: Encoder, head: Tensor, scale: float, *, epochs: int, adamw: bool
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.epochs = epochs
        self.adamw = adamw
        self.merge = add_adapters(encoder)
        self.head = nn.Parameter(head)
        self.scale = nn.Parameter(torch.tensor(scale))

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        features = self.encoder(pixels).float()
        with torch.autocast(pixels.device.type, enabled=False):
            return cross_entropy(self.scale * normalize(features) @ normalize(self.head).T, labels)

    def optimiser(self, lr: float) -> torch.optim.Optimizer:
        learned: Sequence[Tensor] = [p for p in self.parameters() if p.requires_grad]
        if self.adamw:
            return torch.optim.AdamW(learned, lr, weight_decay=0)
        return torch.optim.SGD(learned, lr, momentum=0.9, weight_decay=5e-4)

    def to_save_memory(self) -> str:
        return f"Lower {argument('batch_size')} or {argument('resolution')}"

    def rate(self) -> float:
        return cosine(int(self.epoch) / self.epochs)
