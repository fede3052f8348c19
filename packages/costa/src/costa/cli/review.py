"""``costa review`` and ``costa records``."""

from contextlib import chdir
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import DeviceOption, Format, JsonOption, PortOption, ReportOption
from .._shared.console import say
from .._shared.errors import InputError
from .._shared.outputs import check_kind, table_with
from .._shared.spans import seconds_in
from .._shared.state import locked

_LONGEST_GAP_SECONDS = 1e9  # 31 years; a timedelta overflows on much more
State = Annotated[Path, typer.Argument(help="The state that costa classify kept.")]


def review(
    state: State,
    folders: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Link the photos by label. [default: as last time]"),
    ] = None,
    xmp: Annotated[bool, typer.Option("--xmp", help="Write each label to a sidecar.")] = False,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs COSTA_REVIEW_TOKEN.")
    ] = "127.0.0.1",
    port: PortOption = 8765,
    device: DeviceOption = "auto",
) -> None:
    """Check the last run's labels on a local web page. costa learns from each check at once.

    Example: costa review labels.state.npz
    """
    from .._shared.guard import token_for
    from .._shared.review.server import serve
    from ..classify.command.job import Job
    from ..classify.command.options import of_last_run, way
    from ..classify.command.review import TOKEN, Events
    from ..classify.command.session import Session
    from ..classify.labelling.state import load_labeller

    token, state = token_for(host, TOKEN), state.resolve()
    with locked(state):
        labeller = load_labeller(state, device=device)
        folder, options, items = of_last_run(labeller.runs, state)
        job = Job(**options, device=device)
        job.folders = Path(way(folder, folders)) if folders else job.folders
        job.xmp |= xmp
        job.out = job.out if job.out.suffix else Path("labels.csv")  # a pipe cannot be rewritten
        if job.is_stored:
            raise InputError(f"{job.photos} has no photos to show. Give a table as --corrections.")
        if not items and not (place := (folder / job.photos).resolve()).exists():
            raise InputError(
                f"The photos are no longer in {place}. "
                f"Run costa classify on their new folder, with --state {state}."
            )
        with chdir(folder):
            job.remember(labeller.runs, state, items)
            session = Session(job, labeller, state, items)
            serve(Events(session), host, port, token)
            say(session.write_outputs())


def records(
    state: State,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The table.")] = Path("records.csv"),
    gap: Annotated[
        str, typer.Option(metavar="SPAN", help="A detection ends after so long without a photo.")
    ] = "30m",
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """List the independent detections, by camera and species, in all that a state has seen.

    Example: costa records traps.npz --gap 1h --report season.html
    """
    from ..classify.labelling.state import load_sightings
    from ..classify.records import records_of, undated_path

    if (seconds := seconds_in(gap)) is None or seconds >= _LONGEST_GAP_SECONDS:
        raise InputError(f"--gap takes a time such as 90s, 30m or 1h, not {gap!r}.")
    cli.check_outputs(out, json, report, inputs=[state])
    check_kind(out, table_with("Station"))
    found = records_of(*load_sightings(state), timedelta(seconds=seconds))
    found.write_csv(out)
    if str(out) != "-":
        cli.publish(found, Format.text, json, report)
        say(f"Records: {out}" + f". With no time: {undated_path(out)}" * bool(found.undated))
