"""Loads a transformers model and its processor, or says which setting to change."""

from typing import Any

import torch

from .._shared.errors import InputError, first_line
from .._shared.vision.checkpoint import model_folder
from .._shared.vision.device import pick_device


def load_pretrained(
    model_class: str,
    processor_class: str,
    name: str,
    device: str,
    section: str,
    *,
    half: bool = False,
) -> tuple[Any, Any]:
    """With `half`, a GPU keeps the checkpoint's own precision. A checkpoint's code is never run."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    fix = f"Set another model, or a folder, under [{section}] in camit.toml."
    folder, chosen = model_folder(name, fix), pick_device(device)
    dtype = "auto" if half and chosen.type == "cuda" else torch.float32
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
