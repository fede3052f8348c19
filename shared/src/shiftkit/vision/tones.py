"""Brings 16-bit and floating-point samples to the 8 bits that a model takes."""

import numpy as np

# Samples that span less of their format's range than this are measurements, as from a 12-bit
# sensor or a thermal camera, and would come out flat at their face value.
NARROW = 0.25
# The share of samples at each end, in %, that may be hot or dead pixels.
OUTLIERS = 0.1


def to_bytes(samples: np.ndarray) -> np.ndarray:
    """Samples at their face value where they fill their range, and else stretched to fill ours.

    >>> to_bytes(np.array([0, 32896, 65535], np.uint16)).tolist()
    [0, 128, 255]
    >>> to_bytes(np.array([8000, 8100, 8400], np.uint16)).tolist()
    [0, 64, 255]
    """
    values = samples.astype(np.float32)
    finite = values[np.isfinite(values)]
    if not finite.size:
        return np.zeros(values.shape, np.uint8)
    low, high = np.percentile(finite, [OUTLIERS, 100 - OUTLIERS], method="nearest").tolist()
    if low == high:  # a few bright points on an even ground
        low, high = float(finite.min()), float(finite.max())
    white = _white(high, samples.dtype)
    in_range = low >= 0 and high <= white
    if low == high or (in_range and high - low >= NARROW * white):
        low, high = 0, white
    scaled = np.nan_to_num((values - low) / (high - low)).clip(0, 1)
    return (255 * scaled).round().astype(np.uint8)


def _white(peak: float, dtype: np.dtype) -> float:
    if dtype.kind == "f" and peak <= 1:
        return 1
    return 255 if peak <= 255 else 65535
