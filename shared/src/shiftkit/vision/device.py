"""Where a model runs, in what precision, and how its input gets there."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
import torch

from ..errors import InputError, argument
from .precision import float32_forced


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
        raise InputError(
            f"PyTorch finds no {name} device on this machine. Leave {argument('device')} at auto."
        )
    return torch.device(name)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Half precision where the hardware computes in it, unless the user forces float32.

    On CUDA float16 rather than bfloat16: class scores differ in the third digit of a cosine.
    """
    if float32_forced():
        return nullcontext()
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16)
    if device.type == "cpu" and has_native_bfloat16():
        return torch.autocast("cpu", torch.bfloat16)
    return nullcontext()


def has_native_bfloat16() -> bool:
    """AVX-512 BF16, which every CPU with AMX has too. Without it bfloat16 is many times slower."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def stack_on(device: torch.device, arrays: Sequence[np.ndarray]) -> torch.Tensor:
    """Arrays of one shape as a tensor on `device`.

    For CUDA they are stacked in pinned memory and copied on a stream of their own, so that the
    copy overlaps with the work on the last batch.
    """
    if device.type != "cuda":
        return torch.from_numpy(np.stack(arrays)).to(device)
    dtype = torch.from_numpy(np.empty(0, arrays[0].dtype)).dtype
    pinned = torch.empty((len(arrays), *arrays[0].shape), dtype=dtype, pin_memory=True)
    np.stack(arrays, out=pinned.numpy())
    working, copying = torch.cuda.current_stream(device), _copy_stream(device)
    with torch.cuda.stream(copying):
        moved = pinned.to(device, non_blocking=True)
    working.wait_stream(copying)
    moved.record_stream(working)  # or its memory could be reused while the model reads it
    return moved


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
