"""Chooses where a model runs, and in what precision."""

from contextlib import AbstractContextManager, nullcontext

import torch

from ..errors import InputError


def pick_device(name: str = "auto") -> torch.device:
    """Resolve ``auto`` to CUDA, then MPS, then the CPU; check that a named device exists."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    kind, colon, index = name.partition(":")
    if kind not in present or (colon and not index.isdecimal()):
        raise InputError(f"There is no device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if not present[kind] or (kind == "cuda" and int(index or 0) >= torch.cuda.device_count()):
        raise InputError(f"PyTorch finds no {name} device on this machine. Use --device auto.")
    return torch.device(name)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Half precision on CUDA, full elsewhere.

    float16 rather than bfloat16: class scores differ in the third digit of a cosine.
    """
    return torch.autocast("cuda", torch.float16) if device.type == "cuda" else nullcontext()
