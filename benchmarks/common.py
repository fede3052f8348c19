"""Where the benchmarks find real data and put their results."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from shiftkit.console import show
from shiftkit.results import ResultTable, write_json


def data() -> Path:
    if not os.environ.get("SHIFTKIT_DATA"):
        sys.exit("Set SHIFTKIT_DATA to the real data; docs/development.md lists what it holds.")
    return Path(os.environ["SHIFTKIT_DATA"])


def is_quick() -> bool:
    """Whether this is ``make bench-quick``, whose results are not the published ones."""
    return bool(os.environ.get("SHIFTKIT_QUICK"))


def seeds(usual: int) -> int:
    return 1 if is_quick() else usual


def workspace(script: str) -> Path:
    """Where a long benchmark keeps what it has finished. Delete it to measure afresh."""
    folder = Path(script).resolve().parents[1] / "out/bench" / Path(script).stem
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def parts(*functions: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Those that the command line names, or all."""
    return [f for f in functions if f.__name__ in sys.argv[1:] or not sys.argv[1:]]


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


class Results:
    """Prints each table as it is finished, and keeps them all in ``results/<script>.json``."""

    def __init__(self, script: str, **config: Any) -> None:
        here = Path(script).resolve().parent
        folder = here.parent / "out/bench-quick" if is_quick() else here / "results"
        self.path = folder / f"{Path(script).stem}.json"
        self.config = config

    def add(self, title: str, rows: Mapping[str, Mapping[str, float]], digits: int = 1) -> None:
        columns = list(dict.fromkeys(key for row in rows.values() for key in row))
        cells: Sequence[Sequence[str]] = [
            [name, *(f"{row[key]:,.{digits}f}" if key in row else "" for key in columns)]
            for name, row in rows.items()
        ]
        show(ResultTable(title, ["", *columns], cells), "markdown")
        sys.stdout.flush()
        stored = json.loads(self.path.read_text())["results"] if self.path.exists() else []
        self.rows = [row for row in stored if row["table"] != title]
        for name, row in rows.items():
            rounded = {key: round(float(value), max(3, digits)) for key, value in row.items()}
            self.rows.append({"table": title, "row": name, **rounded})
        write_json(self.path, self.config, self.rows)
