"""The ``costa`` command."""

import sys

from .._shared import cli
from .._shared.help import options_under
from . import benchmark, classify, demo, review

app = cli.new_app(
    """Label a stream of images, say "unknown" for the rest, and improve with no labels.

    Example: costa demo
    """
)
app.command(cls=options_under(classify.HEADINGS))(classify.classify)
for command in (review.review, review.records, benchmark.run, benchmark.ablate, benchmark.data):
    app.command()(command)
app.command()(demo.demo)


def main() -> None:
    cli.run(app, "costa", sys.argv[1:])


def main_run() -> None:
    cli.run(app, "costa", ["run", *sys.argv[1:]])
