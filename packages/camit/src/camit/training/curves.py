"""Shows finished runs. A record has a ``folder``, ``samples``, ``processes`` and a ``log``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from .._shared.results import ResultTable, percent

if TYPE_CHECKING:
    from .._shared.report import Report


class Trained(TypedDict):
    """One finished run. It also holds the settings that it ran with, as ``training.json`` does.

    Attributes:
        folder: Where the result is.
        samples: How many crops or photos it was trained on.
        processes: How many trained together.
        log: The ``loss`` and ``lr`` of each epoch, and the ``seconds`` and ``loading_seconds``.
    """

    folder: str
    samples: int
    processes: int
    log: dict[str, Any]


def training_table(records: list[dict[str, Any]], note: str) -> ResultTable:
    rows = list(map(_row, records))
    columns = ["Folder", "Samples", "First loss", "Last loss", "Device hours", "Loading, %"]
    return ResultTable("Training", columns, rows, note)


def _row(record: dict[str, Any]) -> list[str]:
    log = record["log"]
    row = [record["folder"], f"{record['samples']:,}"]
    if not log["loss"]:  # a copy of its start
        return [*row, "", "", "", ""]
    hours = record["processes"] * log["seconds"] / 3600
    loading = percent(log["loading_seconds"] / log["seconds"])
    return [*row, f"{log['loss'][0]:.3f}", f"{log['loss'][-1]:.3f}", f"{hours:.3f}", loading]


def draw_curves(records: list[dict[str, Any]], report: "Report") -> None:
    with report.figure("Curves") as figure:
        for axis, key, name in zip(
            figure.subplots(1, 2), ("loss", "lr"), ("Loss", "Learning rate"), strict=True
        ):
            for record in records:
                values, label = record["log"][key], Path(record["folder"]).name
                axis.plot(range(1, len(values) + 1), values, label=label if key == "loss" else None)
            axis.set(xlabel="Epoch", ylabel=name)
        figure.legend(loc="outside right upper", ncols=1 + len(records) // 12)


def training_summary(records: list[dict[str, Any]]) -> str:
    losses = [record["log"]["loss"] for record in records if record["log"]["loss"]]
    if not losses:
        return "Nothing was trained: the first year of a series is a copy of its start."
    return f"In the last run, the loss went from {losses[-1][0]:.3f} to {losses[-1][-1]:.3f}."
