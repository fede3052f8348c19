"""Joins linked things into groups."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T", int, str)


def leaders(links: Iterable[tuple[T, T]]) -> dict[T, T]:
    """For everything that is linked to something smaller, directly or not, the smallest such.

    >>> leaders([(3, 2), (2, 1), (5, 4)])
    {3: 1, 2: 1, 5: 4}
    """
    above: dict[T, T] = {}

    def top(item: T) -> T:
        while item in above:
            above[item] = above.get(above[item], above[item])
            item = above[item]
        return item

    for a, b in links:
        if (a := top(a)) != (b := top(b)):
            above[max(a, b)] = min(a, b)
    return {item: top(item) for item in above}
