"""The replay reservoir of appendix D.1. The authors' code fills it in file order instead."""

from collections.abc import Sequence

import numpy as np

from ..dataset.boxes import Box


def reservoir(
    boxes: Sequence[Box], year: int, *, per_year: int, memory: int, seed: int
) -> list[Box]:
    """Up to `per_year` crops of `year`, and min(per_year, memory / N) of each of N earlier years.

    Each year has one random order, so what is replayed was also seen before.
    """
    by_year: dict[int, list[Box]] = {}
    for box in boxes:
        if box.year <= year:
            by_year.setdefault(box.year, []).append(box)
    each = min(per_year, memory // max(len(by_year.keys() - {year}), 1))
    return [
        own[i]
        for then, own in sorted(by_year.items())
        for i in np.random.default_rng([seed, then]).permutation(len(own))[
            : per_year if then == year else each
        ]
    ]
