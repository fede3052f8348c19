"""What the three command lines share: their common flags, and how they fail."""

import errno
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Protocol

import typer

from .console import say, show
from .errors import InputError, naming_flags
from .results import ResultTable


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"


JsonOption = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Write the results as JSON.")
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a report that opens offline.")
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


def check_outputs(*outputs: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """Fail before the work starts if an output cannot be written or would replace an input."""
    taken = {path.resolve(): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if path.exists() and not path.is_file():
            continue
        if path.resolve() in taken:
            raise InputError(f"{path} is {taken[path.resolve()]} of this run. Name another file.")
        taken[path.resolve()] = "already another output"
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")


class Results(Protocol):
    """What a command that measures something hands back."""

    def tables(self) -> list[ResultTable]: ...

    def write_json(self, path: Path) -> None: ...

    def write_report(self, path: Path) -> None: ...


def publish(results: Results, form: Format, json: Path | None, report: Path | None) -> None:
    """Print the tables, and write the files that were asked for."""
    for table in results.tables():
        show(table, form)
    if json:
        results.write_json(json)
    if report:
        results.write_report(report)
        say(f"Report: {report}")
