"""Which photos a model has learned, and as what. It takes 14 bytes a photo in the model's file."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from ..classifiers.dated import Dated


def row_ids(keys: Iterable[bytes]) -> list[int]:
    """A 64-bit id for each row's content. Rows with the same content are numbered apart."""
    seen: Counter[bytes] = Counter()
    ids = []
    for key in keys:
        digest = hashlib.sha256(key + str(seen[key]).encode()).digest()
        ids.append(int.from_bytes(digest[:8], "little"))
        seen[key] += 1
    return ids


class Ledger:
    """An empty label stands for a photo that was learned, and then taken out of its class."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[str, int]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def look_up(self, ids: Sequence[int]) -> tuple[np.ndarray, Dated]:
        """Whether each row is learned (N,), and as what."""
        known = np.array([key in self._entries for key in ids])
        labels, years = zip(*(self._entries.get(key, ("", 0)) for key in ids), strict=True)
        return known, Dated(np.array(labels), np.array(years))

    def enter(self, ids: Sequence[int], rows: Dated) -> None:
        entries = zip(rows.labels.tolist(), rows.years.tolist(), strict=True)
        self._entries.update(zip(ids, entries, strict=True))

    def state_dict(self) -> dict[str, Any]:
        labels = [label for label, _ in self._entries.values()]
        names, index = np.unique(np.array(labels, str), return_inverse=True)
        return {
            "ids": np.fromiter(self._entries, np.uint64),
            "names": names.tolist(),
            "labels": index.astype(np.int32),
            "years": np.array([year for _, year in self._entries.values()], np.int16),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        ledger = cls()
        labels = np.array(state["names"], str)[state["labels"]]
        ledger.enter(state["ids"].tolist(), Dated(labels, state["years"]))
        return ledger
