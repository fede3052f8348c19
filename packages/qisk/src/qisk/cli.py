"""The ``qisk`` command."""

import sys
from contextlib import nullcontext, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ._shared import cli
from ._shared.cli import (
    DemoFolderOption,
    EncodingOption,
    Format,
    FormatOption,
    JsonOption,
    ReportOption,
    SeedsOption,
)
from ._shared.console import say, show
from ._shared.errors import InputError
from ._shared.help import options_under

app = cli.new_app(
    """Classify tabular streams under concept drift, with quantum-inspired kernels.

    Example: qisk demo
    """
)

Target = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="The labels. [default: target, label or class; else the last column]"
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT",
        help="A label that means there is none. Repeat for more; '' for only empty cells. "
        "[default: ?, NA, - and the like, unless they look like classes]",
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Leave out. Repeat for more.")
]
Retype = Annotated[
    list[str] | None,
    typer.Option(
        "--type",
        metavar="COLUMN=TYPE",
        help="Overrule a type: number, category, text, duration, date-dmy, date-mdy or date-unix.",
    ),
]


def _types(pairs: list[str] | None) -> dict[str, str]:
    types = {}
    for pair in pairs or ():
        name, _, kind = pair.rpartition("=")
        if not name:
            raise InputError(f"--type takes COLUMN=TYPE, such as zip=category, not {pair!r}.")
        types[name] = kind
    return types


RUN_HEADINGS = {
    "Columns": ["--target", "--id", "--time", "--drop", "--type"],
    "Output": [
        *("--out", "--probabilities", "--explain", "--jsonl"),
        *("--report", "--json", "--format"),
    ],
    "Keeping the model": ["--state", "--withdraw", "--max-waiting"],
    "When labels come": ["--label-delay", "--label-batch", "--label-time", "--assume", "--after"],
    "Deciding": ["--threshold", "--balanced"],
    "Reading the table": ["--missing", "--decimal", "--encoding"],
    "Model": ["--method", "--device", "--seed"],
}


@app.command(cls=options_under(RUN_HEADINGS))
def run(
    file: Annotated[
        Path,
        typer.Argument(help="CSV, TSV, ARFF, Parquet, JSON Lines or Excel; - is stdin."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The predictions as they come: CSV, .jsonl, or - for stdout."
        ),
    ] = None,
    target: Target = None,
    id_column: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="COLUMN",
            help="Ids, which go to the output and join later labels to rows.",
        ),
    ] = None,
    drop: Drop = None,
    retype: Retype = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ','. [default: from the first rows]")
    ] = None,
    missing: Missing = None,
    encoding: EncodingOption = None,
    label_batch: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1_000_000,
            metavar="N",
            help="Predict N rows, then reveal their labels. [default: 1]",
        ),
    ] = None,
    label_delay: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="Reveal each label later: 200 rows, or a time like 6h."),
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="When each row came: dates, or seconds.")
    ] = None,
    label_time: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Reveal each label at this time; never if it is empty."
        ),
    ] = None,
    assume: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Give this label to rows that still have none --after."),
    ] = None,
    after: Annotated[
        str | None,
        typer.Option(
            metavar="SPAN", help="The wait for --assume: 200 rows, a time like 12h, or off."
        ),
    ] = None,
    max_waiting: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Rows that can wait for labels. [default: 100,000]"),
    ] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take back the labels of the ids in this file.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(help="qisk, qisk-fast or qisk-paper. [default: qisk]")
    ] = None,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Decide as if all classes were equally common.")
    ] = False,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS=P", help="Predict this class whenever its probability reaches P; or off."
        ),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write each class's probability.")
    ] = False,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Also write why: the features, and similar past rows."),
    ] = False,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help="Write predictions and alerts as JSON Lines.")
    ] = False,
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the model here, and go on from it.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto (which is cpu), cpu or cuda.")] = "auto",
    seed: Annotated[
        int | None, typer.Option(min=0, help="Seed of the random choices. [default: 0]")
    ] = None,
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Predict each row of a table, then learn from its label if it has one.

    \b
    Examples:
      qisk run elec.arff --out predictions.csv --report run.html
      qisk run today.csv --target fraud --id order --state model.npz --out today.out.csv
      qisk run labels.csv --state model.npz
      qisk run clicks.csv --time clicked --label-delay 6h
    """
    if jsonl and out is None:
        out = Path("-")
    cli.check_outputs(out, state, json, report, inputs=[file])
    if str(state) == "-" or [str(out), str(json), str(report)].count("-") > 1:
        raise InputError("Only one of --out, --json and --report can go to stdout. Name files.")
    delay = int(label_delay) if label_delay and label_delay.isdecimal() else label_delay
    if delay and label_batch not in (None, 1):
        raise InputError("Give --label-batch or --label-delay, not both.")
    if explain and (out is None or (method or "").lower() == "qisk-paper"):
        raise InputError("--explain needs --out, and the method qisk or qisk-fast.")
    if threshold and balanced:
        raise InputError("--threshold and --balanced both set the decision. Give one.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal takes '.' or ',', not {decimal!r}.")
    kinds = dict.fromkeys(drop or (), "drop") | _types(retype)
    from .run.job import run_job
    from .run.options import Options

    options = Options(
        file=file,
        out=out,
        target=target,
        id=id_column,
        kinds=kinds,
        missing=missing,
        label_delay=delay,
        time=time,
        label_time=label_time,
        assume=assume,
        after=after,
        max_waiting=max_waiting,
        withdraw=withdraw,
        jsonl=jsonl,
        explain=explain,
        threshold=threshold,
        probabilities=probabilities,
        decimal=decimal,
        label_batch=label_batch,
        method=method,
        balanced=balanced or None,
        state=state,
        device=device,
        seed=seed,
    )
    summary = run_job(options)
    with redirect_stdout(sys.stderr) if str(out) == "-" else nullcontext():
        cli.publish(summary, form, json, report)
    if out and str(out) != "-":
        say(f"Predictions: {out}")


@app.command()
def serve(
    state: Annotated[
        Path, typer.Argument(help="The file that --state named, or that Python saved.")
    ],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any that is free.")] = 8000,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token in QISK_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    """Answer rows and take labels over HTTP: POST /predict and /label, GET /health and /metrics.

    Example: qisk serve model.npz --port 8000
    """
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise InputError(
            "qisk serve needs its extra. In a clone, run: pip install './packages/qisk[serve]'"
        )
    from .run import service

    service.serve(state, host, port)


@app.command()
def rollback(
    state: Annotated[Path, typer.Argument(help="The file that --state named.")],
    to: Annotated[
        int | None, typer.Option(min=1, metavar="NUMBER", help="The snapshot to go back to.")
    ] = None,
) -> None:
    """Undo the labels that have come since a snapshot. Each run takes one as it starts.

    \b
    Examples:
      qisk rollback model.npz
      qisk rollback model.npz --to 3
    """
    from .run.rollback import list_snapshots, roll_back

    if to is None:
        show(list_snapshots(state))
    else:
        say(roll_back(state, to))


@app.command()
def bench(
    stream: Annotated[
        list[str] | None,
        typer.Option(
            help="sea, hyperplane, reversal, recurring, covariate, or a file. Repeat for more. "
            "[default: sea, hyperplane]"
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="rbf-svm, fixed-kernel, arf, hat, qisk-paper and qisk, which are the default; "
            "qisk-fast, srp, logistic, one-hot-logistic, boosting, extra-trees, nearest, "
            "last-label; or all. "
            "Repeat for more; the last is tested against the others."
        ),
    ] = None,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Change one part of the paper's method at a time.")
    ] = False,
    seeds: SeedsOption = 10,
    label_batch: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Test then train, with labels every N rows. [default: the paper's 80/20 windows]",
        ),
    ] = None,
    label_delay: Annotated[
        int | None,
        typer.Option(min=0, max=100_000, metavar="N", help="Reveal each row's label N rows later."),
    ] = None,
    window: Annotated[int, typer.Option(min=200, help="Rows in a window.")] = 200,
    rows: Annotated[
        int | None,
        typer.Option(min=1, help="Rows of each stream. [default: 3,000, or the whole file]"),
    ] = None,
    target: Target = None,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="Ids, which are no feature.")
    ] = None,
    drop: Drop = None,
    retype: Retype = None,
    missing: Missing = None,
    encoding: EncodingOption = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes. [default: one a core]")
    ] = None,
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Compare methods on drifting streams, as the paper does or test-then-train.

    \b
    Examples:
      qisk bench --seeds 10 --report table2.html
      qisk bench --stream elec.arff --label-delay 200 --method arf --method qisk --seeds 3
    """
    cli.check_outputs(json, report, inputs=map(Path, stream or ()))
    if ablations and method:
        raise InputError("--ablations has its own methods. Drop --method.")
    from .benchmark import runner
    from .benchmark.methods import DEFAULT_METHODS, METHODS
    from .benchmark.setup import Setup

    setup = Setup(
        streams=stream or Setup.streams,
        seeds=seeds,
        label_batch=label_batch,
        label_delay=label_delay,
        missing=missing,
        window=window,
        rows=rows,
        target=target,
        id=id_column,
        drop=drop or (),
        types=_types(retype),
        jobs=jobs or -1,
    )
    names = list(METHODS) if method == ["all"] else method or DEFAULT_METHODS
    comparison = runner.ablate(setup) if ablations else runner.compare(setup, names)
    cli.publish(comparison, form, json, report)


@app.command()
def demo(out: DemoFolderOption = Path("out/qisk-demo")) -> None:
    """Compare methods on a generated stream and on a real one that river ships.

    Example: qisk demo --out my-demo
    """
    from river.datasets import Phishing

    bench(
        ["reversal", str(Phishing().path)],
        ["last-label", "hat", "arf", "qisk-paper", "qisk"],
        seeds=3,
        label_batch=1,
        json=out / "results.json",
        report=out / "report.html",
    )


def main() -> None:
    cli.run(app, "qisk", sys.argv[1:])


def main_bench() -> None:
    cli.run(app, "qisk", ["bench", *sys.argv[1:]])
