"""Results as a table for people and as JSON for programs."""

import json
import math
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .state import atomic_write
from .stats import t_interval
from .tables import csv_line

JSON_VERSION = 1
# With n pairs, Wilcoxon's two-sided p is at least 2 / 2ⁿ, which is below 0.05 only from 6 on.
MIN_PAIRS_FOR_P = 6
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "φ": r"$\phi$",
}


@dataclass(frozen=True)
class ResultTable:
    """Formatted cells. The first `labels` columns are text and the rest are figures.

    If `brief` is given, the terminal shows only the rows at those positions.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1
    brief: Sequence[int] | None = None

    def with_p_values_for(
        self, pairs: int, columns: Sequence[str] = ("p", "Holm p"), unit: str = "seeds"
    ) -> "ResultTable":
        """This table, less its `columns` of Wilcoxon's p if too few `pairs` make them meaningless.

        >>> ResultTable("Gains", ["Method", "p"], [["a", "0.25"]]).with_p_values_for(3).rows
        [['a']]
        """
        if pairs >= MIN_PAIRS_FOR_P:
            return replace(self, note=f"{self.note} p is from Wilcoxon's paired test.".strip())
        kept = [i for i, name in enumerate(self.columns) if name not in columns]
        return replace(
            self,
            columns=[self.columns[i] for i in kept],
            rows=[[row[i] for i in kept] for row in self.rows],
            note=f"{self.note} A p-value needs at least {MIN_PAIRS_FOR_P} {unit}.".strip(),
        )

    def csv(self) -> str:
        return "".join(csv_line(row) for row in (self.columns, *self.rows))

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = (re.sub(r"([\\|*`<\[])", r"\\\1", " ".join(cell.split())) for cell in cells)
            return f"| {' | '.join(escaped)} |\n"

        rule = ["---" if i < self.labels else "--:" for i in range(len(self.columns))]
        return "".join(line(row) for row in (self.columns, rule, *self.rows))

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + " \\\\\n"

        alignment = "l" * self.labels + "r" * (len(self.columns) - self.labels)
        return (
            f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{line(self.columns)}\\midrule\n"
            f"{''.join(map(line, self.rows))}\\bottomrule\n\\end{{tabular}}\n"
        )


def percent(value: float, spread: float = math.nan) -> str:
    """A fraction as a percentage, with its spread if it has one.

    >>> percent(0.7412, 0.003), percent(0.5), percent(math.nan)
    ('74.1 ± 0.3', '50.0', 'n/a')
    """
    if math.isnan(value):
        return "n/a"
    return f"{100 * value:.1f}" + ("" if math.isnan(spread) else f" ± {100 * spread:.1f}")


def percent_interval(values: Sequence[float]) -> str:
    """The mean of some fractions and half the width of its 95% t interval."""
    interval = t_interval(values)
    return percent(interval.mean, interval.high - interval.mean)


def p_value(p: float) -> str:
    """A p-value to two significant digits."""
    return "n/a" if math.isnan(p) else f"{p:.2g}"


def mean_over_seeds(seeds: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, Any]:
    """The JSON shape of one result: the mean of each key, and each seed's own under ``seeds``."""
    means = {key: t_interval([seed[key] for seed in seeds]).mean for key in keys}
    return {**means, "seeds": list(seeds)}


def plain(value: Any) -> Any:
    """`value` in JSON's own types, with null for what is undefined."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@cache
def own_version() -> str:
    """The version of the package that holds this code, whatever name it was published under."""
    package = __name__.partition(".")[0]
    commands = metadata.entry_points(group="console_scripts")
    owners = (c.dist for c in commands if c.module.partition(".")[0] == package)
    return next((owner.version for owner in owners if owner), "unknown")


def environment() -> dict[str, str]:
    """The machine and the versions that a result may depend on."""
    found = {"python": platform.python_version(), "machine": platform.machine()}
    found["cores"] = str(os.cpu_count())
    package = __name__.partition(".")[0]
    found[package] = own_version()
    for name in ("numpy", "scikit-learn", "river", "torch"):
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def write_json(
    path: Path, config: Mapping[str, Any], results: Sequence[Mapping[str, Any]], **more: Any
) -> None:
    """Write ``{"config": ..., "results": [...]}`` atomically."""
    document = {"version": JSON_VERSION, "config": config, "results": results, **more}
    text = json.dumps(plain({**document, "environment": environment()}), indent=1)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")
