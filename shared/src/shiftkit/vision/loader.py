"""Keeps a device fed: threads load ahead, and copies to a GPU overlap with its work.

Threads, not processes, because reading, hashing, decoding and resizing all release the GIL, and
because a library must not need a main guard in its user's script.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# More threads than this only queue for the GIL.
MAX_THREADS = 16


def usable_cores() -> int:
    """The cores that this process may run on, which in a container are not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def prefetch(
    load: Callable[[T], R], items: Iterable[T], *, ahead: int | Callable[[], int]
) -> Iterator[R]:
    """Yield `load(item)` in order, while threads work on the next `ahead` items.

    >>> list(prefetch(str.upper, "abc", ahead=2))
    ['A', 'B', 'C']
    """
    pool = ThreadPoolExecutor(min(MAX_THREADS, usable_cores()))
    loading: deque[Future[R]] = deque()
    try:
        for item in items:
            loading.append(pool.submit(load, item))
            if len(loading) > (ahead() if callable(ahead) else ahead):
                yield loading.popleft().result()
        while loading:
            yield loading.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items; the last may be shorter."""
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch
