"""What a command shows: progress and notes on stderr, tables on stdout."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from .results import ResultTable

_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_SECONDS = 20


def say(message: str) -> None:
    """Tell the user something, on stderr."""
    _stderr.print(message.encode(errors="replace").decode())


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """A progress bar, or a line now and then in a log. Yields `advance(steps, status="")`."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=_stderr, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, status="")
        logged = time.monotonic()

        def advance(steps: int, status: str = "") -> None:
            nonlocal logged
            bar.update(task, advance=steps, status=status)
            if not _stderr.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                say(f"{description}: {bar.tasks[0].completed:,.0f} of {total or '?'} {status}")

        yield advance
        bar.update(task, total=bar.tasks[0].completed)


def show(table: "ResultTable", form: str = "text") -> None:
    """Print a table as ``text``, ``markdown``, ``csv`` or ``latex``."""
    if form != "text":
        if form != "latex":  # which has them in its caption
            say(f"{table.title}. {table.note}")
        print(getattr(table, form)())
        return
    columns = (
        Column(Text(name), justify="left" if i < table.labels else "right")
        for i, name in enumerate(table.columns)
    )
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows, best = range(len(table.rows)) if table.brief is None else table.brief, table.best_cells()
    for i in rows:
        cells = enumerate(table.rows[i])
        grid.add_row(*(Text(cell, "bold" if (i, j) in best else "") for j, cell in cells))
    # A wide console, because a figure cut to fit is worse than a line that wraps.
    console = Console(width=400, markup=False, highlight=False, emoji=False)
    console.print(f"\n{table.title}", style="bold")
    console.print(grid)
    if table.note:
        console.print(table.note, style="dim", soft_wrap=True)
    if len(rows) < len(table.rows):
        console.print(f"{len(rows)} of {len(table.rows)} rows; --report has all.", style="dim")


def duration(seconds: float) -> str:
    """A rough time span.

    >>> duration(4.2), duration(400), duration(9000)
    ('4 s', '7 min', '2.5 h')
    """
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
