"""One served row, how it is known again, and how many are saved."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from ..core.heads import NO_CHOICE
from ..core.state import pack_arrays, unpack_arrays, widen

NO_LABEL = -1
NEVER = -1
_WHOLE = re.compile(r"(\d+)\.0+")


@dataclass(slots=True, eq=False)
class Row:
    """A row, its answer, and what became of its label. Classes are given by their numbers."""

    id: Hashable  # None if the row is known only by its features
    serial: int  # rows before it in the stream
    key: int  # the hash of its features
    time: float = np.nan  # in seconds
    label: int = NO_LABEL
    answered_at: int = NEVER  # labels that had been learned by then
    is_fresh: bool = True  # whether the labels of the rows just before it were known by then
    choice: int = NO_CHOICE
    last_label: int = NO_LABEL  # the answers of two baselines
    commonest: int = NO_LABEL
    coming: int = NO_LABEL  # the label that a replay has yet to reveal
    is_assumed: bool = False  # its label is the one that silence stands for
    is_learned: bool = False  # its `x` and `scores` have then moved to the engine's history
    turn: int = NEVER  # labels that had been learned when it first was
    first_label: int = NO_LABEL  # and its label then
    scored_in: int = NEVER  # the last tally that counts it
    scored_as: int = NO_LABEL  # and the label that it counts with
    x: Any = None  # (d,)
    p: Any = None  # (K,)
    scores: Any = None  # (H, K)

    @property
    def known_label(self) -> int:
        """The label that it was given, even if a replay still hides it."""
        return self.label if self.coming == NO_LABEL else self.coming


_ARRAYS = {"x": 1, "p": 1, "scores": 2}  # and their numbers of axes
_fields = attrgetter(*Row.__slots__)


class Packer:
    """Packs rows as they stand now, in a thread that takes its time while the stream goes on."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._before: dict[Row, tuple[Any, ...]] = {}

    def keep(self, row: Row) -> None:
        """Note a row that is about to change."""
        if self._rows:
            self._before.setdefault(row, _fields(row))

    def pack(self) -> dict[str, Any]:
        """Return the rows as a few long lists and arrays."""
        # A row is read before it is looked up, so a change in between has been kept by then.
        rows = [self._before.get(row, _fields(row)) for row in self._rows]
        self._rows, self._before = [], {}
        packed: dict[str, Any] = {}
        for i, name in enumerate(Row.__slots__):
            column = [row[i] for row in rows]
            if name in _ARRAYS:
                packed[name] = pack_arrays(column, _ARRAYS[name])
            else:
                packed[name] = column if name == "id" else np.array(column)
        return packed


def unpack(packed: dict[str, Any]) -> list[Row]:
    numbers = [packed[name].tolist() for name in Row.__slots__[1 : -len(_ARRAYS)]]
    arrays = [unpack_arrays(packed[name]) for name in _ARRAYS]
    return list(map(Row, map(hashable, packed["id"]), *numbers, *arrays))


def probabilities(rows: Sequence[Row], classes: int) -> np.ndarray:
    """Those (n, K) that the rows were just served with."""
    return np.array([widen(row.p, classes) for row in rows]).reshape(len(rows), classes)


def hashable(value: Any) -> Any:
    """JSON gives tuples back as lists."""
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def id_key(row_id: Hashable) -> Hashable:
    """One key for the spellings of an id. A gap makes pandas write whole numbers as 17.0.

    >>> {id_key(each) for each in (17, 17.0, "17", "17.0")}
    {'17'}
    """
    if not isinstance(row_id, str | int | Real):
        return row_id
    text = str(row_id)
    return whole[1] if "." in text and (whole := _WHOLE.fullmatch(text)) else text
