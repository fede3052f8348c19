"""Holds each served row from its answer until its label is learned, and remembers it after.

A row waits; then its label has arrived; then it is learned. A label that is withdrawn makes its row
wait again.
"""

import heapq
import warnings
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

import numpy as np

from .._shared.errors import argument
from .order import REPLACED, Order
from .rows import NEVER, NO_LABEL, Packer, Row, hashable, id_key, unpack

MAX_WAITING = 100_000
NUMBERS_PER_ROW = 700  # rows that hold more numbers than this count as several toward the limit
_SERIAL = attrgetter("serial")


class Store:
    """Each of its tables holds the latest `limit` rows.

    Attributes:
        waiting: Rows that wait under an id, by its key, oldest first.
        anonymous: Rows that wait under no id, by serial. Their features bring their labels.
        labelled: Rows with an id and a label, so that the label can be corrected.
        early: Labels that came before their rows, by the key of the id.
        arrived: Rows whose labels are not yet learned, by serial. Some may be held; see `Order`.
        scheduled: In a replay, a heap of labels that are still to come: when, the serial, the row.
        packer: That of the last save, which must be told of a row before the row changes.
        served: How many rows have come, which is the next one's serial.
        learned: How many labels have gone to the engine.
    """

    def __init__(self) -> None:
        self.limit = self._capacity = MAX_WAITING
        self.waiting: OrderedDict[Hashable, Row] = OrderedDict()
        self.anonymous: OrderedDict[int, Row] = OrderedDict()
        self.labelled: OrderedDict[Hashable, Row] = OrderedDict()
        self.early: OrderedDict[Hashable, int] = OrderedDict()
        self.arrived: list[Row] = []
        self.scheduled: list[tuple[float, int, Row]] = []
        self.order = Order()
        self.packer = Packer([])
        self.served = self.learned = 0
        self.last_label = NO_LABEL
        self._by_serial: dict[int, Row] = {}  # those with an id
        self._by_key: dict[int, list[Row]] = {}  # those that wait, oldest first
        self._last_labelled = NEVER  # a serial
        self._has_forgotten = False

    def set_limit(self, limit: int, numbers: int) -> None:
        """Keep so many rows, or fewer if each holds over NUMBERS_PER_ROW `numbers`."""
        self.limit = limit
        self._capacity = max(limit * NUMBERS_PER_ROW // max(numbers, NUMBERS_PER_ROW), 1)

    @property
    def follows_gap(self) -> bool:
        """Whether the last row's label is yet to be learned, so that the next would overtake it."""
        last = self.served - 1
        is_held = bool(self.arrived) and self.arrived[-1].serial == last
        return is_held or self.order[last] == NO_LABEL

    def find(self, row_id: Hashable) -> Row | None:
        key = id_key(row_id)
        return self.waiting.get(key) or self.labelled.get(key)

    def at(self, serial: int) -> Row | None:
        """The row with this serial, if it has an id."""
        return self._by_serial.get(serial)

    def near(self, row_id: Hashable) -> Hashable:
        """An id that differs from this one only in case, spaces or leading zeros; or None."""
        wanted = _loose(row_id)
        rows = (self.waiting | self.labelled).items()
        return next((row.id for key, row in rows if _loose(key) == wanted), None)

    def match(self, key: int) -> Row | None:
        """The waiting row that a label for these features most likely belongs to."""
        if not (rows := self._by_key.get(key)):
            if self._has_forgotten:
                self._has_forgotten = False
                self._warn("The oldest are still learned, but their answers no longer tune it.")
            return None
        if len(rows) == 1:
            return rows[0]
        # Labels tend to come in order, so of equal rows it is the next after the last one labelled.
        # If rows were passed over, it is more likely the one that was just answered.
        row = rows[min(bisect_right(rows, self._last_labelled, key=_SERIAL), len(rows) - 1)]
        is_next = row.serial == self._last_labelled + 1
        return rows[-1] if self._is_prompt(rows[-1]) and not is_next else row

    def _is_prompt(self, row: Row) -> bool:
        """Whether nothing has been served or learned since this row's answer."""
        return row.serial == self.served - 1 and row.answered_at == self.learned

    def add(self, row: Row) -> None:
        """Take the next row, which waits unless it has a label. It replaces one with its id."""
        self.order.append(row.label, 2 * self.limit)
        self.served += 1
        if row.id is not None and (old := self.find(row.id)):
            self._remove(old)
            if old.label == NO_LABEL:
                self.order[old.serial] = REPLACED
        self.file(row)

    def set_label(self, row: Row, label: int) -> None:
        """Give a row its label, or another, or NO_LABEL to make it wait again."""
        if (row.label == NO_LABEL) != (label == NO_LABEL):
            is_kept = self._remove(row)
            row.label = label
            if is_kept:
                self.file(row)
            if label != NO_LABEL:
                insort(self.arrived, row, key=_SERIAL)
                self._last_labelled = row.serial
            elif not row.is_learned:
                del self.arrived[bisect_left(self.arrived, row.serial, key=_SERIAL)]
        row.label = self.order[row.serial] = label

    def take_learnable(self, shares: Callable[[], np.ndarray], silence_labels: bool) -> list[Row]:
        """Take out those of the arrived rows that can be learned with no bias."""
        first = self.arrived[0]
        is_next = first.serial == self.order.newest_ + 1
        if len(self.arrived) == 1 and (is_next or (first.id is None and self._is_prompt(first))):
            return [self.arrived.pop()]  # it overtakes no row that expects a label
        # Under silence, the rows that wait are mostly of one class, so any with labels are biased.
        return self._take_in_order() if silence_labels else self._take_fair(shares())

    def _take_fair(self, shares: np.ndarray) -> list[Row]:
        """Take out the arrived rows that are a fair sample, given the classes' usual shares."""
        fair: list[Row] = []
        held: list[Row] = []
        done = 0
        for span in self.order.unfair(self.arrived[0].serial, shares):
            start, end = (bisect_left(self.arrived, serial, key=_SERIAL) for serial in span)
            fair += self.arrived[done:start]
            held += self.arrived[start:end]
            done = end
        fair += self.arrived[done:]
        # A held label is dropped before `order` forgets why it was held.
        if stale := bisect_left(held, self.served - 3 * self.limit // 2, key=_SERIAL):
            warnings.warn(
                "Only one class has been reported for a long time, so its oldest labels are not "
                f"learned. If no label means the other class, set {argument('assume')}.",
                stacklevel=2,
            )
        self.arrived = held[stale:]
        return fair

    def _take_in_order(self) -> list[Row]:
        """Take out the arrived rows that are older than every row that waits under an id."""
        oldest = next(iter(self.waiting.values())).serial if self.waiting else self.served
        count = bisect_left(self.arrived, oldest, key=_SERIAL)
        taken = self.arrived[:count]
        del self.arrived[:count]
        return taken

    def keep_early(self, row_id: Hashable, label: int) -> None:
        """Keep a label whose row has not come."""
        self.early[id_key(row_id)] = label
        if len(self.early) > self.limit:
            self.early.popitem(last=False)

    def schedule(self, row: Row, label: int, due: float) -> None:
        """Keep a row's label hidden until `due`."""
        row.coming = label
        if due < np.inf:
            heapq.heappush(self.scheduled, (due, row.serial, row))

    def take_due(self, now: float) -> list[tuple[Row, int]]:
        """Take out the scheduled labels whose turn has come."""
        due = []
        while self.scheduled and self.scheduled[0][0] <= now:
            row = heapq.heappop(self.scheduled)[2]
            if row.coming != NO_LABEL:  # it may have been withdrawn
                self.packer.keep(row)
                due.append((row, row.coming))
                row.coming = NO_LABEL
        return due

    def file(self, row: Row) -> None:
        """Put a row in its table, and drop the oldest there beyond the limit."""
        if row.id is None and row.label != NO_LABEL:
            return
        table, key = self._table(row)
        table[key] = row
        if row.id is not None:
            self._by_serial[row.serial] = row
        if row.label == NO_LABEL:
            insort(self._by_key.setdefault(row.key, []), row, key=_SERIAL)
        while len(table) > self._capacity:
            self._remove(dropped := next(iter(table.values())))
            if table is self.anonymous:
                self._has_forgotten = True
            elif table is self.waiting and dropped.coming == NO_LABEL:
                self._warn("The oldest are forgotten.")

    def _table(self, row: Row) -> tuple[OrderedDict[Any, Row], Hashable]:
        """The table that a row belongs in, and its key there."""
        if row.id is None:
            return self.anonymous, row.serial
        return self.waiting if row.label == NO_LABEL else self.labelled, id_key(row.id)

    def _remove(self, row: Row) -> bool:
        """Take a row out of its table. Returns whether it was there."""
        table, key = self._table(row)
        if table.get(key) is not row:
            return False
        del table[key]
        self._by_serial.pop(row.serial, None)
        if row.label == NO_LABEL:
            equal = self._by_key[row.key]
            if len(equal) == 1:
                del self._by_key[row.key]
            else:
                del equal[bisect_left(equal, row.serial, key=_SERIAL)]
        return True

    def _warn(self, outcome: str) -> None:
        warnings.warn(
            f"More rows wait for labels than the {self.limit:,} that the model keeps (fewer if "
            f"they are very wide). {outcome} To keep more, raise {argument('max_waiting')}.",
            stacklevel=2,
        )

    def state_dict(self) -> dict[str, Any]:
        """Its rows are still a `Packer`."""
        rows = [*self.waiting.values(), *self.anonymous.values(), *self.labelled.values()]
        in_tables = len(rows)
        others = dict.fromkeys([*self.arrived, *(entry[2] for entry in self.scheduled)])
        rows += [row for row in others if row.id is None or self.at(row.serial) is not row]
        self.packer = Packer(rows)
        for row in self.arrived:  # any label may set them free
            self.packer.keep(row)
        return {
            "limit": self.limit,
            "rows": self.packer,
            "in_tables": in_tables,
            "early": list(self.early.items()),
            "arrived": [row.serial for row in self.arrived],
            "scheduled": [(due, serial) for due, serial, _ in self.scheduled],
            "order": self.order.state_dict(),
            "counts": (self.served, self.learned, self.last_label, self._last_labelled),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.set_limit(state["limit"], 0)
        rows = unpack(state["rows"])
        for row in rows[: state["in_tables"]]:
            self.file(row)
        by_serial = {row.serial: row for row in reversed(rows)}
        self.early.update(map(hashable, state["early"]))
        self.arrived = [by_serial[serial] for serial in state["arrived"]]
        self.scheduled = [(due, serial, by_serial[serial]) for due, serial in state["scheduled"]]
        self.order.load_state_dict(state["order"])
        self.served, self.learned, self.last_label, self._last_labelled = state["counts"]


def _loose(row_id: Hashable) -> str:
    return "".join(str(id_key(row_id)).casefold().split()).lstrip("0")
