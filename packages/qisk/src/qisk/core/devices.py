"""Picks the backend for a device."""

from .._shared.errors import InputError
from .backend import Backend


def choose_backend(device: str) -> Backend:
    """``cpu`` is NumPy; ``cuda``, ``cuda:N`` and ``torch-cpu`` run the block maths in torch."""
    if device in ("auto", "cpu"):
        return Backend()
    if device != "torch-cpu" and device.partition(":")[0] != "cuda":
        raise InputError(f"qisk cannot run on {device!r}. Choose cpu, cuda or cuda:N.")
    try:
        from .torch_backend import TorchBackend
    except ImportError:
        raise InputError(
            f"{device} needs PyTorch. In a clone, run: pip install './packages/qisk[torch]'"
        ) from None
    return TorchBackend(device.removeprefix("torch-"))
