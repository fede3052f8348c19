"""Where a model runs, in what precision, and how its input gets there."""

import shutil
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
import torch

from ..errors import InputError, argument, first_line
from .cpu import has_native_bfloat16
from .precision import float32_forced

_OTHER_BUILD = "Install a PyTorch that fits it, as pytorch.org/get-started/locally says."


def pick_device(name: str = "auto") -> torch.device:
    """Resolve ``auto`` to CUDA, then MPS, then the CPU; check that a named device works."""
    has_mps = torch.backends.mps.is_available()
    if name == "auto":
        if fault := _cuda_fault("cuda"):
            warnings.warn(f"Running on the CPU, since {fault}. {_OTHER_BUILD}", stacklevel=1)
        elif torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if has_mps else "cpu")
    count = {"cuda": torch.cuda.device_count(), "mps": int(has_mps), "cpu": 1}
    kind, colon, index = name.partition(":")
    if kind not in count or (colon and not index.isdecimal()):
        raise InputError(f"There is no device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if kind == "cuda" and int(index or 0) < max(count[kind], 1) and (fault := _cuda_fault(name)):
        raise InputError(f"Cannot run on {name}, since {fault}. {_OTHER_BUILD}")
    if int(index or 0) >= count[kind]:
        raise InputError(
            f"PyTorch finds no {name} device on this machine. Leave {argument('device')} at auto."
        )
    return torch.device(name)


def _cuda_fault(name: str) -> str:
    """Why this PyTorch cannot use an NVIDIA GPU that the machine has; empty if nothing is wrong."""
    if not torch.cuda.is_available():
        if torch.version.cuda is None and shutil.which("nvidia-smi"):
            return "this PyTorch has no CUDA for your GPU, like PyPI's for Windows"
        return ""
    try:  # each build has kernels for only some generations of GPU
        torch.ones(1, device=name).add(1).item()
    except RuntimeError as error:
        return f"this PyTorch fails on your GPU ({first_line(error, 80)})"
    return ""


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
