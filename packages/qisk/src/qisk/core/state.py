"""Saving and restoring the core's parts as plain arrays and numbers."""

from typing import Any

import numpy as np


class Part:
    """Its state is the attributes whose names end in an underscore."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib may hand over read-only memory maps, which the compiled loops cannot take.
        vars(self).update(
            {k: np.array(v) if isinstance(v, np.ndarray) else v for k, v in state.items()}
        )

    def state_dict(self) -> dict[str, Any]:
        learned = {name: value for name, value in vars(self).items() if name.endswith("_")}
        return {k: v.state_dict() if isinstance(v, Part) else v for k, v in learned.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            if isinstance(part := getattr(self, name), Part):
                part.load_state_dict(value)
            else:
                setattr(self, name, value)


def widen(array: np.ndarray, size: int, fill: float = 0.0) -> np.ndarray:
    """Grow the last axis to `size`, for a class or a feature that has just appeared."""
    extra = size - array.shape[-1]
    if extra <= 0:
        return array
    return np.concatenate([array, np.full((*array.shape[:-1], extra), fill)], axis=-1)
