"""The diffusion loss on cached latents and text embeddings, and the adapters that it trains."""

from typing import Any

import peft
import torch
from torch import Tensor

from .._shared.errors import argument
from ..training.task import Task

TARGETS = ["to_q", "to_k", "to_v", "to_out.0"]


def add_adapters(unet: Any, rank: int) -> None:
    """Freeze the UNet, and add LoRA with α equal to the rank to its attention layers."""
    unet.requires_grad_(False)
    unet.add_adapter(
        peft.LoraConfig(
            r=rank, lora_alpha=rank, init_lora_weights="gaussian", target_modules=TARGETS
        )
    )


def min_snr_weight(alpha_bar: Tensor, gamma: float, *, velocity: bool) -> Tensor:
    """min(SNR, γ) over SNR, or over SNR + 1 for velocity (Hang et al., ICCV 2023)."""
    snr = alpha_bar / (1 - alpha_bar)
    return snr.clamp(max=gamma) / (snr + 1) if velocity else (gamma / snr).clamp(max=1)


class Denoising(Task):
    """`scheduler` is a DDPM scheduler with the pipeline's noise levels."""

    def __init__(self, unet: Any, scheduler: Any, gamma: float | None = None) -> None:
        super().__init__()
        self.unet, self.scheduler, self.gamma = unet, scheduler, gamma

    def forward(self, latents: Tensor, text: Tensor) -> Tensor:
        scheduler, z = self.scheduler, latents.float()
        noise = torch.randn_like(z)
        t = torch.randint(scheduler.config.num_train_timesteps, (len(z),), device=z.device)
        velocity = scheduler.config.prediction_type == "v_prediction"
        target = scheduler.get_velocity(z, noise, t) if velocity else noise
        predicted = self.unet(scheduler.add_noise(z, noise, t), t, text.float()).sample
        error = (predicted.float() - target).square().mean((1, 2, 3))
        if self.gamma:
            error = error * min_snr_weight(
                scheduler.alphas_cumprod.to(z.device)[t], self.gamma, velocity=velocity
            )
        return error.mean()

    def to_save_memory(self) -> str:
        return (
            f"Lower {argument('batch_size')} or {argument('resolution')}, "
            f"or raise {argument('accumulate')}"
        )

    def optimiser(self, lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            [p for p in self.parameters() if p.requires_grad], lr, weight_decay=0.01
        )
