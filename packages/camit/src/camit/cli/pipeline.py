"""The commands that run the stages."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import DeviceOption, Format, FormatOption, JsonOption, ReportOption
from ..dataset.catalog import own_files
from ..pipeline import building
from ..stages.stage import Stage
from .options import Dataset

Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on Ray: HOST:PORT, auto, or local.")
]
Redo = Annotated[bool, typer.Option("--redo", help="Run it afresh, as after a change of model.")]


def build(
    dataset: Dataset,
    ray: Ray = None,
    device: DeviceOption = "auto",
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Run what is still to do of the stages in camit.toml. The same command resumes.

    Example: camit build ds --report funnel.html
    """
    cli.check_outputs(json, report, inputs=own_files(dataset))
    cli.publish(building.build(dataset, ray=ray, device=device), Format.text, json, report)


def stage_command(stage: type[Stage]) -> Callable[..., None]:
    """The command that runs one stage."""

    def run(
        dataset: Path,
        json: Path | None,
        report: Path | None,
        device: str,
        ray: str | None = None,
        redo: bool = False,
    ) -> None:
        cli.check_outputs(json, report, inputs=own_files(dataset))
        done = building.run_one(dataset, stage.name, ray=ray, device=device, redo=redo)
        cli.publish(done or building.status(dataset), Format.text, json, report)

    def by_photo(
        dataset: Dataset,
        ray: Ray = None,
        redo: Redo = False,
        device: DeviceOption = "auto",
        json: JsonOption = None,
        report: ReportOption = None,
    ) -> None:
        run(dataset, json, report, device, ray, redo)

    def at_once(
        dataset: Dataset,
        device: DeviceOption = "auto",
        json: JsonOption = None,
        report: ReportOption = None,
    ) -> None:
        run(dataset, json, report, device)

    command: Callable[..., None] = by_photo if stage.by_photo else at_once
    command.__doc__ = f"{stage.help}\n\nExample: camit {stage.name} ds"
    return command


def status(
    dataset: Dataset,
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Show what each stage keeps and drops. The report has samples around each threshold.

    Example: camit status ds --report funnel.html
    """
    cli.check_outputs(json, report, inputs=own_files(dataset))
    cli.publish(building.status(dataset), form, json, report)
