"""The results of a command that has one table to show."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._shared.results import ResultTable, write_json


@dataclass
class Listing:
    table: ResultTable
    config: dict[str, Any]
    results: list[dict[str, Any]]

    def tables(self) -> list[ResultTable]:
        return [self.table]

    def write_json(self, path: Path) -> None:
        write_json(path, self.config, self.results)

    def write_report(self, path: Path) -> None:
        from ._shared.report import Report

        report = Report("camit", "", self.config)
        report.table(self.table)
        report.write(path)
