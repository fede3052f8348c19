"""The ``camit`` command. Its help lists the commands in the order of the work."""

import sys
from collections.abc import Callable

from .._shared import cli
from ..pipeline.plan import STAGES
from . import classifiers, dataset, generate, pipeline, training

app = cli.new_app(
    """Build time-aware car-model data sets, and measure how classifiers age across years.

    Example: camit demo
    """
)


def _add(*commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(command.__name__.strip("_").replace("_", "-"))(command)


_add(classifiers.demo, dataset.init, dataset.import_, dataset.collect, dataset.download)
_add(dataset.audit_dates, dataset.audit_captions, pipeline.build, pipeline.status)
for _name, _stage in STAGES.items():
    app.command(_name)(pipeline.stage_command(_stage))
_add(pipeline.review, pipeline.verdicts, dataset.split, dataset.export, training.train)
_add(
    classifiers.evaluate,
    classifiers.drift,
    classifiers.fit,
    classifiers.update,
    classifiers.predict,
)
app.add_typer(generate.app, name="generate")


def main() -> None:
    cli.run(app, "camit", sys.argv[1:])
