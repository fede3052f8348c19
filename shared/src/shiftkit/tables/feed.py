"""Takes what a slow source has given so far, without waiting for more."""

import time
from collections.abc import Iterator
from queue import Empty, Queue
from threading import Thread
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_READ_AHEAD = 1000


class Feed(Generic[T]):
    """Reads `source` in a thread. Its errors are raised where their place in it is reached."""

    def __init__(self, source: Iterator[T]) -> None:
        self._queue: Queue[Any] = Queue(_READ_AHEAD)
        self._end: Exception | None = None
        Thread(target=self._read, args=(source,), daemon=True).start()

    def __iter__(self) -> Iterator[T]:
        while items := self.take(1):
            yield items[0]

    def take(self, most: int, patience: float = 0, *, wait: bool = True) -> list[T]:
        """Take the items that come within `patience` seconds, or none at the end.

        With `wait`, the time starts only at the first item, however long that takes.
        """
        items: list[T] = []
        deadline = None if wait else time.monotonic() + patience
        while len(items) < most and self._end is None:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            try:
                item = self._queue.get(timeout=left)
            except Empty:
                break
            if isinstance(item, Exception):
                self._end = item
                break
            if deadline is None:
                deadline = time.monotonic() + patience
            items.append(item)
        if not items and self._end and not isinstance(self._end, StopIteration):
            raise self._end
        return items

    def _read(self, source: Iterator[T]) -> None:
        try:
            while True:
                self._queue.put(next(source))
        except Exception as error:  # StopIteration too
            self._queue.put(error)
