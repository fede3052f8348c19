"""The stream's clock, lengths of waiting in rows or in time, and moments as seconds."""

import math
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._shared.errors import InputError
from .._shared.spans import seconds_in
from ..core.state import Stateful
from .rows import Row

# A step of this many waits, and as many times the longest so far, needs a second row to confirm it.
DOUBTFUL_STEP = 10
ROWS_TO_TURN_BACK = 20
DAY_SECONDS = 86_400


class Span(NamedTuple):
    """So many seconds, or so many rows."""

    amount: float
    is_time: bool

    @classmethod
    def parse(cls, value: int | str | timedelta, name: str) -> "Span":
        """Read the setting called `name`.

        >>> Span.parse("1.5h", "after"), Span.parse(200, "after").is_time
        (Span(amount=5400.0, is_time=True), False)
        """
        if isinstance(value, timedelta) and value >= timedelta():
            return cls(value.total_seconds(), True)
        if (text := str(value).strip()).isdecimal():
            return cls(int(text), False)
        if (seconds := seconds_in(text)) is None:
            raise InputError(
                f"{name} takes a number of rows, or a time such as 90s, 30m, 6h, 2d or 1w, "
                f"not {value!r}."
            )
        return cls(seconds, True)

    def __str__(self) -> str:
        return f"{self.amount:.15g}{'s' if self.is_time else ''}"


class Reveal(NamedTuple):
    """When a replay reveals labels: at the end of a `batch` and after a `delay`, or at `times`."""

    batch: int = 1
    delay: float = 0
    is_time: bool = False
    times: Sequence[float] | None = None  # one for each row; NaN is never

    @property
    def wait(self) -> float:
        """About how many seconds a label takes; infinite if it does not go by the clock."""
        return (self.delay or DAY_SECONDS) if self.is_time else math.inf

    def due(self, i: int, serial: int, time: float) -> float:
        """Return the time, or the number of rows served, at which row `i` gets its label."""
        if self.times:
            return math.inf if math.isnan(self.times[i]) else self.times[i]
        return (time if self.is_time else serial + self.batch - serial % self.batch) + self.delay


class Clock(Stateful):
    """The latest time that rows have had. A wrong date must neither hasten labels nor stop them."""

    def __init__(self) -> None:
        self.now_ = -math.inf
        self.longest_step_ = 0.0
        self.is_doubting_ = False
        self.behind_ = 0  # successive rows that came long before `now_`

    def tick(self, time: float, wait: float, waiting: Iterable[Row], *, is_sure: bool) -> float:
        """Take the next row's time, and return the one that it counts with.

        Args:
            time: In seconds, or NaN.
            wait: How long labels take; infinite if none goes by the clock.
            waiting: The rows that wait, whose times are mended with the clock.
            is_sure: Believe it, however far ahead it is.
        """
        if math.isnan(time):
            return self.now_
        step, was_doubting = time - self.now_, self.is_doubting_
        is_far = math.inf > step > DOUBTFUL_STEP * max(wait, self.longest_step_)
        self.is_doubting_ = is_far and not (was_doubting or is_sure)
        if self.is_doubting_:
            return time
        self.behind_ = self.behind_ + 1 if step < -wait else 0
        is_wrong = self.behind_ >= ROWS_TO_TURN_BACK or (was_doubting and not is_far)
        if is_wrong:
            warnings.warn("A row's time was far ahead of later rows'. It is ignored.", stacklevel=2)
        if is_wrong or step == math.inf:  # rows from before the clock ran count as at its start
            self.now_, self.behind_ = time, 0
            for row in waiting:
                row.time = row.time if -math.inf < row.time < time else time
        elif step > 0:
            self.now_ = time
            self.longest_step_ = self.longest_step_ if is_far else max(self.longest_step_, step)
        return self.now_


def seconds(moment: Any) -> float:
    """A time as seconds since 1970, or NaN for none. One without a time zone is taken as UTC."""
    if moment is None or moment != moment:
        return math.nan
    if isinstance(moment, Real):
        return float(moment)
    if isinstance(moment, np.datetime64):
        return float((moment - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    try:
        time = moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment))
    except ValueError:
        raise InputError(
            f"{moment!r} is not a time. Give a datetime, seconds, or text such as 2024-01-31 09:30."
        ) from None
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
