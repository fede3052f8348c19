"""Shows finished runs. A record has a ``folder``, ``samples``, ``processes`` and a ``log``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._shared.results import ResultTable, percent

if TYPE_CHECKING:
    from .._shared.report import Report


def training_table(records: list[dict[str, Any]], note: str) -> ResultTable:
    rows = [
        [
            r["folder"],
            f"{r['samples']:,}",
            *(f"{log['loss'][i]:.3f}" if log["loss"] else "" for i in (0, -1)),
            f"{r['processes'] * log['seconds'] / 3600:.3f}",
            percent(log["loading_seconds"] / log["seconds"]) if log["seconds"] else "",
        ]
        for r in records
        for log in [r["log"]]
    ]
    columns = ["Folder", "Samples", "First loss", "Last loss", "Device hours", "Loading, %"]
    return ResultTable("Training", columns, rows, note)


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
