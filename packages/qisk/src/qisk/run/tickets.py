"""What was served for each row, kept so that a label that comes later can be joined to it."""

import warnings
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ..core.ledger import MAX_WAITING, NO_CHOICE
from ..core.state import widen

MAX_NUMBERS = 50_000_000  # 400 MB: MAX_WAITING rows of up to 500 features and classes
NOT_LEARNED = -1
_NOTHING = np.zeros(0)


@dataclass(slots=True)
class Ticket:
    """One row, its answer, and what became of its label."""

    name: str  # from the row's id, or else from its file and its number there
    serial: int  # rows served before it
    key: int  # the hash of its features
    file: int  # the one that it was served from; once labelled, the one that it was scored in
    label: str | None = None
    choice: int = NO_CHOICE
    last_label: str | None = None  # the baseline's answer
    learned: int = NOT_LEARNED  # its place among the rows that the model has learned
    x: np.ndarray = field(default_factory=lambda: _NOTHING)  # dropped once it is learned
    p: np.ndarray = field(default_factory=lambda: _NOTHING)


_ARRAYS = ("x", "p")
_SCALARS = [each.name for each in fields(Ticket) if each.name not in _ARRAYS]


def pack(tickets: Collection[Ticket]) -> dict[str, Any]:
    """Tickets as a few long lists and arrays, which are quick to save."""
    packed: dict[str, Any] = {name: [getattr(t, name) for t in tickets] for name in _SCALARS}
    for name in _ARRAYS:
        arrays = [getattr(ticket, name) for ticket in tickets]
        packed[name] = np.concatenate([_NOTHING, *arrays])
        packed[f"{name}_ends"] = np.cumsum([len(array) for array in arrays], dtype=np.int64)
    return packed


def unpack(packed: dict[str, Any]) -> list[Ticket]:
    columns = [packed[name] for name in _SCALARS]
    columns += [np.split(packed[name], packed[f"{name}_ends"])[:-1] for name in _ARRAYS]
    return [Ticket(*values) for values in zip(*columns, strict=True)]


def stack(tickets: Collection[Ticket], width: int) -> np.ndarray:
    """Their rows (n, width). Columns that came after a row was served are missing in it."""
    return np.array([widen(ticket.x, width, np.nan) for ticket in tickets]).reshape(-1, width)


class Book:
    """Tickets that wait for a label; those with an id that have one; and labels that came first.

    Each holds the latest `MAX_WAITING`.
    """

    def __init__(self) -> None:
        self.waiting: OrderedDict[str, Ticket] = OrderedDict()
        self.labelled: OrderedDict[str, Ticket] = OrderedDict()
        self.early: OrderedDict[str, str] = OrderedDict()
        self._by_key: dict[int, dict[str, None]] = {}  # the names of equal rows, oldest first
        self._warned = False

    def hold(self, ticket: Ticket, classes: int) -> None:
        """Keep a ticket until its label comes. It takes the place of one with the same name."""
        self.release(ticket.name)
        self.labelled.pop(ticket.name, None)
        self.waiting[ticket.name] = ticket
        self._by_key.setdefault(ticket.key, {})[ticket.name] = None
        limit = min(MAX_WAITING, MAX_NUMBERS // (len(ticket.x) + classes))
        while len(self.waiting) > limit:
            self.release(next(iter(self.waiting)))
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"Over {limit:,} rows wait for labels, so the oldest are forgotten.",
                    stacklevel=2,
                )

    def release(self, name: str) -> None:
        """Let a ticket wait no more."""
        if ticket := self.waiting.pop(name, None):
            del self._by_key[ticket.key][name]
            if not self._by_key[ticket.key]:
                del self._by_key[ticket.key]

    def latest_equal(self, key: int) -> Ticket | None:
        """The last waiting ticket whose row has these features."""
        names = self._by_key.get(key)
        return self.waiting[next(reversed(names))] if names else None

    def file(self, ticket: Ticket) -> None:
        """Keep a labelled ticket, to know a label that is repeated or corrected."""
        _put(self.labelled, ticket.name, ticket)

    def keep_early(self, name: str, label: str) -> None:
        """Keep a label whose row has not come."""
        _put(self.early, name, label)

    def state_dict(self) -> dict[str, Any]:
        return {
            "waiting": pack(self.waiting.values()),
            "labelled": pack(self.labelled.values()),
            "early": list(self.early.items()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for ticket in unpack(state["waiting"]):
            self.hold(ticket, len(ticket.p))
        self.labelled.update((ticket.name, ticket) for ticket in unpack(state["labelled"]))
        self.early.update(state["early"])


def _put(store: OrderedDict[str, Any], name: str, value: Any) -> None:
    store[name] = value
    store.move_to_end(name)
    if len(store) > MAX_WAITING:
        store.popitem(last=False)
