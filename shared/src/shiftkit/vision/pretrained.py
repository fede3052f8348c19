"""Loads a transformers model and its processor, or says what to do."""

from typing import Any

import torch

from ..errors import InputError, first_line
from .checkpoint import model_folder
from .cpu import has_native_bfloat16
from .device import pick_device
from .precision import float32_forced


def load_pretrained(
    model_class: str,
    processor_class: str,
    name: str,
    device: str,
    fix: str,
    *,
    half: bool = False,
) -> tuple[Any, Any]:
    """With `half`, in 16 bits where the hardware has them. A checkpoint's code is never run."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = model_folder(name, fix)
    chosen = pick_device(device)
    dtype = _half_precision(chosen) if half and not float32_forced() else torch.float32
    try:
        model = getattr(transformers, model_class).from_pretrained(
            folder, dtype=dtype, trust_remote_code=False
        )
        processor = getattr(transformers, processor_class).from_pretrained(
            folder, trust_remote_code=False
        )
    except Exception as error:  # each architecture has its own ways to fail
        reason = first_line(error)
        raise InputError(f"{name} does not load as {model_class} ({reason}). {fix}") from error
    return model.to(chosen).eval(), processor


def _half_precision(device: torch.device) -> torch.dtype | str:
    if device.type != "cpu":
        return "auto"  # the checkpoint's own
    return torch.bfloat16 if has_native_bfloat16() else torch.float32
