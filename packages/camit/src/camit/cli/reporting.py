"""Gives a command ``--format``, ``--json`` and ``--report``, and guards what they would replace."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

from .._shared import cli
from ..dataset.catalog import own_files

# A command yields its results, and goes on once they are printed and written.
Shown = Iterator[cli.Results]
_OPTIONS = {
    "form": (cli.FormatOption, cli.Format.text),
    "json": (cli.JsonOption, None),
    "report": (cli.ReportOption, None),
}


def reporting(writes: str = "") -> Callable[[Callable[..., Shown]], Callable[..., None]]:
    """Every path among the command's arguments is an input, but for the one that it `writes`.

    For a folder, `writes` also names a file in it, as in ``out/training.json``.
    """
    written, _, inner = writes.partition("/")

    def decorate(command: Callable[..., Shown]) -> Callable[..., None]:
        @wraps(command)
        def run(
            json: Path | None, report: Path | None, form: cli.Format = cli.Format.text, **given: Any
        ) -> None:
            values = [value for name, value in given.items() if name != written]
            values += [one for value in values if isinstance(value, list) for one in value]
            inputs = [
                file
                for path in values
                if isinstance(path, Path)
                for file in (path, *own_files(path))
            ]
            out = given.get(written)
            cli.check_outputs(out and out / inner, json, report, inputs=inputs)
            for results in command(**given):
                cli.publish(results, form, json, report)

        own = inspect.signature(command).parameters
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=kind)
            for name, (kind, value) in _OPTIONS.items()
            if name != "form" or "format" not in own  # an export has formats of its own
        ]
        vars(run)["__signature__"] = inspect.Signature([*own.values(), *added])
        return run

    return decorate
