"""Saving and restoring the core's parts as plain arrays and numbers."""

from collections.abc import Sequence

import numpy as np

from .._shared.stateful import Stateful as Stateful


def widen(array: np.ndarray, size: int, fill: float = 0.0) -> np.ndarray:
    """Grow the last axis to `size`, for a class or a feature that has just appeared."""
    extra = size - array.shape[-1]
    if extra <= 0:
        return array
    return np.concatenate([array, np.full((*array.shape[:-1], extra), fill, array.dtype)], -1)


def pack_arrays(arrays: Sequence[np.ndarray | None], dims: int) -> dict[str, np.ndarray]:
    """Pack many small arrays of `dims` axes, or None, into two that are quick to save."""
    filled = [array for array in arrays if array is not None]
    shapes = [(0,) * dims if array is None else array.shape for array in arrays]
    return {
        "shapes": np.array(shapes, np.int32).reshape(-1, dims),
        "values": np.concatenate(filled, axis=None) if filled else np.zeros(0),
    }


def unpack_arrays(packed: dict[str, np.ndarray]) -> list[np.ndarray | None]:
    """Reverse `pack_arrays`. An empty array comes back as None."""
    shapes, values = packed["shapes"], packed["values"]
    sizes = shapes.prod(1)
    places = zip((sizes.cumsum() - sizes).tolist(), sizes.tolist(), shapes.tolist(), strict=True)
    return [values[at : at + size].reshape(shape) if size else None for at, size, shape in places]
