"""Open-set scores. Classes are integers from 0, and `UNKNOWN` marks the rest."""

from ._shared.metrics.open_set import (
    UNKNOWN,
    acc_h,
    acc_n,
    acc_s,
    auroc,
    false_rejection_rate,
    fpr95,
)

__all__ = ["UNKNOWN", "acc_h", "acc_n", "acc_s", "auroc", "false_rejection_rate", "fpr95"]
