"""The commands that run the stages."""

from collections.abc import Callable
from typing import Annotated

import typer

from .._shared.cli import DeviceOption
from ..pipeline import building
from ..stages.stage import Stage
from .options import Dataset
from .reporting import Shown, reporting

Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on Ray: HOST:PORT, auto, or local.")
]
Redo = Annotated[bool, typer.Option("--redo", help="Run it afresh, as after a change of model.")]


@reporting()
def build(dataset: Dataset, ray: Ray = None, device: DeviceOption = "auto") -> Shown:
    """Run what is still to do of the stages in camit.toml. The same command resumes.

    Example: camit build ds --report funnel.html
    """
    yield building.build(dataset, ray=ray, device=device)


def stage_command(stage: type[Stage]) -> Callable[..., None]:
    """The command that runs one stage."""

    def by_photo(
        dataset: Dataset, ray: Ray = None, redo: Redo = False, device: DeviceOption = "auto"
    ) -> Shown:
        done = building.run_one(dataset, stage.name, ray=ray, device=device, redo=redo)
        yield done or building.status(dataset)

    def at_once(dataset: Dataset, device: DeviceOption = "auto") -> Shown:
        return by_photo(dataset, device=device)

    command = reporting()(by_photo if stage.by_photo else at_once)
    command.__doc__ = f"{stage.help}\n\nExample: camit {stage.name} ds"
    return command


@reporting()
def status(dataset: Dataset) -> Shown:
    """Show what each stage keeps and drops. The report has samples around each threshold.

    Example: camit status ds --report funnel.html
    """
    yield building.status(dataset)
