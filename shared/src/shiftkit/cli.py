"""What the three command lines share: their common flags, and how they fail."""

import atexit
import errno
import gc
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Protocol

import typer

from .console import say, show
from .errors import InputError, naming_flags
from .outputs import PAGE, RESULTS, check_kind
from .outputs import check_outputs as check_outputs
from .results import ResultTable
from .tables import assuming_encoding


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"


def _assume_encoding(context: typer.Context, encoding: str | None) -> str | None:
    context.with_resource(assuming_encoding(encoding))
    return encoding


def _check_json(path: Path | None) -> Path | None:
    check_kind(path, RESULTS)
    return path


def check_report(path: Path | None) -> Path | None:
    check_kind(path, PAGE)
    return path


# A command need not pass its value on: while the command runs, tables and lists are read with it.
EncodingOption = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        callback=_assume_encoding,
        help="Of tables and lists, such as cp1251 or shift_jis. [default: from the content]",
    ),
]
JsonOption = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", callback=_check_json, help="Write the results as JSON."),
]
ReportOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.html", callback=check_report, help="Write a report that opens offline."
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print tables.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed of the random choices.")]
SeedsOption = Annotated[int, typer.Option(min=1, help="Repeat with seeds 0 to N-1.", metavar="N")]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
EncoderOption = Annotated[
    str, typer.Option(help="A hub name, a folder, or an open_clip pair such as ViT-B-16:openai.")
]
ResolutionOption = Annotated[
    int | None,
    typer.Option(min=16, max=2048, help="Input size in pixels, if not the encoder's own."),
]
PortOption = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any that is free.")]
DemoFolderOption = Annotated[Path, typer.Option(metavar="DIR", help="Where the demo writes.")]


def new_app(description: str) -> typer.Typer:
    """A Typer app with plain help, which starts quickly and keeps examples as they are written."""
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def run(app: typer.Typer, name: str, args: Sequence[str]) -> None:
    """Run a command. A user's mistake exits 2 with one line, never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="replace")
    # PyTorch and transformers make a million objects, and looking through them for cycles costs a
    # second at the start and another at the end.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with warnings.catch_warnings(), naming_flags():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            app(list(args), prog_name=name)
        except InputError as error:
            problem = str(error)
        except OSError as error:
            hint = " Free some space and run again." if error.errno == errno.ENOSPC else ""
            place = f": {error.filename}" if error.filename else ""
            problem = f"{error.strerror or error}{place}.{hint}"
        else:
            return
    say(f"Error: {' '.join(problem.splitlines())}")
    sys.exit(2)


class Results(Protocol):
    """What a command that measures something hands back."""

    def tables(self) -> list[ResultTable]: ...

    def write_json(self, path: Path) -> None: ...

    def write_report(self, path: Path) -> None: ...


def publish(results: Results, form: Format, json: Path | None, report: Path | None) -> None:
    """Print the tables, and write the files that were asked for."""
    stdout_is_taken = "-" in (str(json), str(report))
    with redirect_stdout(sys.stderr) if stdout_is_taken else nullcontext():
        for table in results.tables():
            show(table, form)
    # Once more, since the run itself may have written something there.
    check_kind(json, RESULTS)
    check_kind(report, PAGE)
    if json:
        results.write_json(json)
    if report:
        results.write_report(report)
        say(f"Report: {report}")
