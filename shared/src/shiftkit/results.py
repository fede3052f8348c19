"""Results as a table for people and as JSON for programs."""

import json
import math
import os
import platform
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
# What "±" means in every table.
PLUS_MINUS = "± is half the width of the mean's 95% t interval."
_FIGURE = re.compile(r"[-+−]?\d[\d,]*(\.\d+)?")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be read as its options
    "*": "{*}",
    "`": "",
    "−": "$-$",
    "²": "$^2$",
    **{
        mark: f"$\\{name}$"
        for mark, name in zip(
            "±×≤≥≈→Δαβγθκλμστφ",
            [
                "pm",
                "times",
                "leq",
                "geq",
                "approx",
                "rightarrow",
                "Delta",
                "alpha",
                "beta",
                "gamma",
                "theta",
                "kappa",
                "lambda",
                "mu",
                "sigma",
                "tau",
                "phi",
            ],
            strict=True,
        )
    },
}


@dataclass(frozen=True)
class ResultTable:
    """Formatted cells. The first `labels` columns are text and the rest are figures.

    Attributes:
        brief: The positions of the rows that the terminal shows, if not all.
        highest: The columns whose highest figure is the best, and is set in bold. Rows compete if
            they differ in no label but the last, as the methods on one data set do.
        lowest: Likewise, for columns such as an error.
        short: Shorter heads for some columns, for a paper's table.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1
    brief: Sequence[int] | None = None
    highest: Collection[str] = ()
    lowest: Collection[str] = ()
    short: Mapping[str, str] = field(default_factory=dict)

    def best_cells(self) -> set[tuple[int, int]]:
        """The row and the column of each figure in bold. A column of equal figures has none."""
        rivals: dict[tuple[object, ...], dict[tuple[int, int], float]] = defaultdict(dict)
        group: Sequence[str] = ()
        for i, row in enumerate(self.rows):
            labels = row[: max(self.labels - 1, 0)]
            group = labels if any(labels) else group  # an empty label repeats the one above
            for j, name in enumerate(self.columns):
                sign = (name in self.highest) - (name in self.lowest)
                if sign and (found := _FIGURE.match(row[j])):
                    figure = float(found[0].replace(",", "").replace("−", "-"))
                    rivals[j, *group][i, j] = sign * figure
        return {
            cell
            for figures in rivals.values()
            for cell, figure in figures.items()
            if figure == max(figures.values()) > min(figures.values())
        }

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
        def escape(cell: str) -> str:
            return re.sub(r"([\\|*`<\[])", r"\\\1", " ".join(cell.split()))

        rule = ["---" if i < self.labels else "--:" for i in range(len(self.columns))]
        rows = (map(escape, self.columns), rule, *self._cells(escape, "**{}**"))
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)

    def latex(self) -> str:
        """A whole ``table`` with its caption. It needs the package booktabs."""

        def escape(text: str) -> str:
            return " ".join(text.split()).translate(str.maketrans(_LATEX))

        heads = [escape(self.short.get(name, name)) for name in self.columns]
        head, *body = (
            " & ".join(row) + r" \\" for row in (heads, *self._cells(escape, r"\textbf{{{}}}"))
        )
        caption = f"{self.title}. {self.note}" + " The best is in bold." * bool(self.best_cells())
        alignment = "l" * self.labels + "r" * (len(self.columns) - self.labels)
        lines = [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escape(caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "".join(f"{line}\n" for line in lines)

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        best = self.best_cells()
        return [
            [(bold if (i, j) in best else "{}").format(escape(cell)) for j, cell in enumerate(row)]
            for i, row in enumerate(self.rows)
        ]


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
