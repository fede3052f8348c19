"""Named points that the labels can be rolled back to."""

from typing import NamedTuple

from ..core.state import Stateful

MAX_SNAPSHOTS = 10
MAX_CHANGES = 50_000  # more could not be undone anyway; see `core.replay`


class Snapshot(NamedTuple):
    """A point to go back to, and how many labels have come, changed or gone since."""

    name: str
    changes: int


class Snapshots(Stateful):
    """A log of each label's earlier value, kept from the oldest snapshot on."""

    def __init__(self) -> None:
        self.marks_: list[tuple[str, int]] = []  # a name, and the length of the log then
        self.serials_: list[int] = []
        self.labels_: list[int] = []

    def listed(self) -> list[Snapshot]:
        """The oldest first."""
        return [Snapshot(name, len(self.serials_) - start) for name, start in self.marks_]

    def add(self, name: str, replaces_idle: str | None) -> None:
        """Take a snapshot, which replaces any of the same name.

        It also replaces the last one, if that starts with `replaces_idle` and no label has come.
        """
        last = self.listed()[-1:]
        if (
            replaces_idle
            and last
            and not last[0].changes
            and last[0].name.startswith(replaces_idle)
        ):
            self.marks_.pop()
        others = [mark for mark in self.marks_ if mark[0] != name]
        self.marks_ = [*others, (name, len(self.serials_))][-MAX_SNAPSHOTS:]
        self._trim()

    def note(self, serials: list[int], earlier: list[int]) -> None:
        """Log that these rows' labels change from these."""
        if self.marks_:
            self.serials_ += serials
            self.labels_ += earlier
            if len(self.serials_) > MAX_CHANGES:
                self._trim()

    def labels_at(self, index: int) -> dict[int, int]:
        """By serial, what each label that has changed since a snapshot was then."""
        start = self.marks_[index][1]
        return dict(zip(self.serials_[start:][::-1], self.labels_[start:][::-1], strict=True))

    def return_to(self, index: int) -> None:
        """Forget all that came after a snapshot."""
        del self.marks_[index + 1 :]
        del self.serials_[self.marks_[index][1] :]
        del self.labels_[self.marks_[index][1] :]

    def _trim(self) -> None:
        end = len(self.serials_)
        marks = [(name, start) for name, start in self.marks_ if end - start <= MAX_CHANGES]
        first = marks[0][1] if marks else end
        self.marks_ = [(name, start - first) for name, start in marks]
        del self.serials_[:first]
        del self.labels_[:first]
