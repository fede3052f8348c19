"""Where the benchmarks find real data and put their results."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from shiftkit.console import show
from shiftkit.results import ResultTable, p_value, write_json

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "benchmarks/results"

Rows = Mapping[str, Mapping[str, float]]


def data() -> Path:
    if not os.environ.get("SHIFTKIT_DATA"):
        sys.exit("Set SHIFTKIT_DATA to the real data; docs/development.md lists what it holds.")
    return Path(os.environ["SHIFTKIT_DATA"])


def is_quick() -> bool:
    """Whether this is ``make bench-quick``, whose results are not the published ones."""
    return bool(os.environ.get("SHIFTKIT_QUICK"))


def seeds(usual: int) -> int:
    return 1 if is_quick() else usual


def output() -> Path:
    return ROOT / ("out/bench-quick" if is_quick() else "out/bench")


def workspace(script: str) -> Path:
    """Where a long benchmark keeps what it has finished. Delete it to measure afresh."""
    folder = output() / Path(script).stem
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def parts(*functions: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Those that the command line names, or all."""
    by_name = {function.__name__: function for function in functions}
    for name in sys.argv[1:]:
        if name not in by_name:
            sys.exit(f"There is no part {name!r}. Choose from {', '.join(by_name)}.")
    return [by_name[name] for name in sys.argv[1:] or by_name]


def mean_of(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def calibration_error(confidence, right):
    """The expected gap between confidence and accuracy, over ten bins."""
    bins = np.minimum((10 * confidence).astype(int), 9)
    return 100 * np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def measured(*command: object) -> dict[str, float]:
    """A command's time, and the peak memory of its largest process."""
    # Through a small parent, since a child's peak starts at that of the process it came from.
    parent = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    began = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", parent, *map(str, command)])
    return {"seconds": time.perf_counter() - began, "peak, GB": int(peak) * 1024 / 1e9}


def cell(column: str, value: float | None, digits: int) -> str:
    if value is None:
        return ""
    if column == "p":
        return p_value(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{digits}f}"


def formatted(table: Mapping[str, Any]) -> ResultTable:
    """A stored table as the terminal and the docs show it."""
    rows = table["rows"]
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [
        [name, *(cell(column, row.get(column), table["digits"]) for column in columns)]
        for name, row in rows.items()
    ]
    return ResultTable(table["title"], ["", *columns], cells)


def stored_tables(path: Path) -> dict[str, dict[str, Any]]:
    """The tables of a results file, by title."""
    return {table["title"]: table for table in json.loads(path.read_text())["results"]}


def _rounded(value: float) -> float:
    """Counts stay whole, and other figures keep six digits."""
    return int(value) if isinstance(value, Integral) else float(f"{value:.6g}")


class Results:
    """Prints each table as it is finished, and keeps them all in ``results/<script>.json``."""

    def __init__(self, script: str, **config: Any) -> None:
        folder = output() if is_quick() else PUBLISHED
        self.path = folder / f"{Path(script).stem}.json"
        self.config = config

    def rows(self, title: str) -> dict[str, Any]:
        """A table's rows as they were last stored, for a part that measures only some of them."""
        tables = stored_tables(self.path) if self.path.exists() else {}
        return tables[title]["rows"] if title in tables else {}

    def add(self, title: str, rows: Rows, digits: int = 1) -> None:
        tables = stored_tables(self.path) if self.path.exists() else {}
        tables[title] = {
            "title": title,
            "date": date.today().isoformat(),
            "digits": digits,
            "rows": {
                name: {column: _rounded(value) for column, value in row.items()}
                for name, row in rows.items()
            },
        }
        write_json(self.path, self.config, list(tables.values()))
        show(formatted(tables[title]), "markdown")
        sys.stdout.flush()
