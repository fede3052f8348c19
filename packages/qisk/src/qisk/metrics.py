"""Classification scores, over a whole stream and window by window."""

from ._shared.metrics.windowed import (
    accuracy,
    balanced_accuracy,
    macro_f1,
    mean_window,
    window_scores,
    worst_window,
)

__all__ = [
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "mean_window",
    "window_scores",
    "worst_window",
]
