"""The ``costa`` command."""

import sys

from .._shared import cli
from . import benchmark, classify, demo

app = cli.new_app(
    """Label a stream of images, say "unknown" for the rest, and improve with no labels.

    Example: costa demo
    """
)
for command in (classify.classify, benchmark.run, benchmark.ablate, benchmark.data, demo.demo):
    app.command()(command)


def main() -> None:
    cli.run(app, "costa", sys.argv[1:])


def main_run() -> None:
    cli.run(app, "costa", ["run", *sys.argv[1:]])
