"""The paper's settings, and two others."""

from dataclasses import dataclass, replace

from ..training.recipe import Recipe

METHODS = ("moco", "lora", "reservoir", "sequential-lora", "reservoir-lora")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """MoCo's learning rates are for a batch of 256, and grow with the batch.

    Attributes:
        vit: A new ViT's input size, patch size, width, depth and heads.
        least_area: The smallest share of a crop that one of MoCo's views shows.
        colourless: The share of MoCo's views that are grey.
        warmup: The share of static MoCo's epochs in which the learning rate rises.
        per_year, memory: The reservoir's most crops from one year, and from all earlier years.
        adamw: LoRA trains with AdamW from a head set to the class means, not SGD from a random one.
    """

    vit: tuple[int, int, int, int, int] = (224, 16, 384, 12, 12)
    projector: tuple[int, int] = (4096, 256)
    least_area: float = 0.08
    colourless: float = 0.2
    warmup: float = 0.2
    per_year: int = 200_000
    memory: int = 1_700_000
    adamw: bool = False
    moco: Recipe = Recipe(epochs=200, batch_size=2048, lr=1.5e-4)  # noqa: RUF009
    reservoir: Recipe = Recipe(epochs=60, batch_size=2048, lr=1e-4)  # noqa: RUF009
    lora: Recipe = Recipe(epochs=20, batch_size=48, lr=0.01)  # noqa: RUF009


_ADAMW = Preset(adamw=True, lora=Recipe(epochs=8, batch_size=16, lr=5e-4, clip=1))
PRESETS = {
    "paper": Preset(),
    "paper-base": Preset(vit=(224, 16, 768, 12, 12)),
    "adamw": _ADAMW,
    "tiny": replace(
        _ADAMW,
        vit=(32, 8, 64, 2, 4),
        projector=(256, 64),
        # With so few pixels and steps, a view that keeps its colour is matched by colour alone.
        colourless=1,
        least_area=0.9,
        per_year=400,
        memory=800,
        moco=Recipe(epochs=150, batch_size=64, lr=8e-3),
        reservoir=Recipe(epochs=10, batch_size=64, lr=4e-3),
        lora=Recipe(epochs=8, batch_size=16, lr=3e-3, clip=1),
    ),
}
