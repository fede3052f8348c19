"""Cuts rows into blocks without keeping a slow pipe's rows waiting."""

from collections.abc import Iterator
from itertools import islice
from queue import Empty, Queue
from threading import Thread

from .._shared.tables import Row

BLOCK = 200
IDLE_SECONDS = 0.2


def blocks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Full blocks, for a file."""
    while block := list(islice(rows, BLOCK)):
        yield block


def live_blocks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Blocks that end early whenever the source falls idle."""
    queue: Queue[Row | Exception | None] = Queue(BLOCK)

    def read() -> None:
        try:
            for row in rows:
                queue.put(row)
            queue.put(None)
        except Exception as error:  # raised again below, where it can be handled
            queue.put(error)

    Thread(target=read, daemon=True).start()
    block: list[Row] = []
    while True:
        try:
            item = queue.get(timeout=IDLE_SECONDS if block else None)
        except Empty:
            yield block
            block = []
            continue
        if not isinstance(item, Row):
            yield block
            if item:
                raise item
            return
        block.append(item)
        if len(block) == BLOCK:
            yield block
            block = []
