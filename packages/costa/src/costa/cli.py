"""The ``costa`` command."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from ._shared import cli
from ._shared.cli import (
    DemoFolderOption,
    DeviceOption,
    Format,
    FormatOption,
    JsonOption,
    ReportOption,
    ResolutionOption,
    SeedOption,
    SeedsOption,
)
from ._shared.console import say, show
from ._shared.errors import InputError, choose
from ._shared.results import ResultTable, write_json
from .benchmark.datasets import KNOWN, POOLS, default_root
from .benchmark.download import install
from .benchmark.runner import compare
from .benchmark.setup import Setup
from .encoders import DINO
from .methods import METHODS
from .sorting.job import Job

app = cli.new_app(
    """Label a stream of images, say "unknown" for the rest, and improve with no labels.

    Example: costa demo
    """
)

Known = Annotated[
    list[str],
    typer.Option(
        "--id",
        metavar="SET",
        help=f"Known images: a folder of class folders, an .npz, {', '.join(KNOWN)} or all. "
        "Repeat for more.",
    ),
]
Unknown = Annotated[
    list[str],
    typer.Option(
        "--ood",
        metavar="SET",
        help=f"Unknown images: a folder, an .npz, {', '.join(POOLS)} or all. Repeat for more.",
    ),
]
Examples = Annotated[
    Path | None, typer.Option(metavar="DIR", help="One folder of example photos for each class.")
]
Encoder = Annotated[
    str | None,
    typer.Option(
        help="A hub name, a folder, or an open_clip pair. "
        f"[default: ViT-B-16:openai, or {DINO} for examples alone]"
    ),
]
DataRoot = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where the named sets lie. [default: $COSTA_DATA or data]"),
]
Preset = Annotated[
    str | None,
    typer.Option(
        help="paper (32 views, its prompts, settings and mixing) or plain. "
        "[default: paper for its sets]"
    ),
]
Views = Annotated[
    int | None, typer.Option(min=1, max=1024, help="The image and its crops. [default: 1]")
]
Share = Annotated[str, typer.Option(help="From 0 to 1, or all to use every image once.")]
Order = Annotated[
    str, typer.Option(help="shuffled, bursts (of 500 unknowns) or classes (in turn).")
]
Limit = Annotated[int | None, typer.Option(min=1, help="The most images in a stream.")]
Templates = Annotated[
    list[str] | None,
    typer.Option("--template", help="A prompt with {} for the class name. Repeat for more."),
]
Descriptions = Annotated[
    Path | None, typer.Option(metavar="FILE", help='JSON: {"class name": ["a sentence", ...]}.')
]


@app.command()
def classify(
    photos: Annotated[
        Path,
        typer.Argument(help="A folder of photos, an .npz of embeddings, or - for paths on stdin."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The labels, written as they come.")
    ] = Path("labels.csv"),
    classes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Class names, one a line.")
    ] = None,
    examples: Examples = None,
    reject: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A thing to call unknown. Repeat for more, or show them in examples/unknown/.",
        ),
    ] = None,
    strictness: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Higher misses fewer unknowns, and rejects more. [default: 0.5]"
        ),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep what is learned here, and skip what is done."),
    ] = None,
    corrections: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A corrected copy of the labels to learn from."),
    ] = None,
    second_pass: Annotated[
        bool,
        typer.Option("--second-pass", help="At the end, label all again with what was learned."),
    ] = False,
    folders: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Link the photos into a folder for each label."),
    ] = None,
    copy: Annotated[
        bool, typer.Option("--copy", help="With --folders: copies, not links.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(help="As in costa run. [default: costa-plus]")
    ] = None,
    views: Views = None,
    templates: Templates = None,
    descriptions: Descriptions = None,
    encoder: Encoder = None,
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Label your own photos, whatever share of them is unknown.

    \b
    Examples:
      costa classify photos --examples examples --out labels.csv --report gallery.html
      costa classify photos --classes names.txt --state traps.npz --folders sorted
    """
    job = Job(**{name: value for name, value in locals().items() if name in Job.__annotations__})
    if corrections and corrections.resolve() == out.resolve():
        raise InputError(f"Your corrections in {out} would be overwritten. Name another --out.")
    inputs = [photos, classes, examples, corrections, descriptions]
    cli.check_outputs(out, state, json, report, inputs=inputs)
    if copy and not folders:
        raise InputError("--copy needs --folders DIR to copy into.")
    cli.publish(job.run(), Format.text, json, report)
    say(f"Labels: {out}")


@app.command()
def run(
    known: Known,
    ood: Unknown,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help=f"{', '.join(METHODS)}; with settings, costa:alpha=2,views=8. Repeat for more. "
            "[default: zero-shot, adand, costa, costa-plus]"
        ),
    ] = None,
    examples: Examples = None,
    encoder: Encoder = None,
    unknown_share: Share = "0.5",
    order: Order = "shuffled",
    limit: Limit = None,
    seeds: SeedsOption = 1,
    views: Views = None,
    preset: Preset = None,
    templates: Templates = None,
    descriptions: Descriptions = None,
    data_root: DataRoot = None,
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Score methods on a stream of known and unknown images.

    \b
    Examples:
      costa run --id cub --ood inat
      costa run --id cars.npz --ood flowers.npz --method adand --method costa --seeds 3
      costa run --id birds/stream --examples birds/examples --ood flowers --report run.html
    """
    comparison = compare(_setup(locals()), method or ["zero-shot", "adand", "costa", "costa-plus"])
    cli.publish(comparison, form, json, report)


@app.command()
def ablate(
    known: Known,
    ood: Unknown,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="entropy-cache, proto-cache, views, admission, share, detector, score, "
            "residuals, affinity or time. Repeat for more. [default: all]"
        ),
    ] = None,
    examples: Examples = None,
    encoder: Encoder = None,
    unknown_share: Share = "0.5",
    order: Order = "shuffled",
    limit: Limit = None,
    seeds: SeedsOption = 1,
    views: Views = None,
    preset: Preset = None,
    templates: Templates = None,
    descriptions: Descriptions = None,
    data_root: DataRoot = None,
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Change one part of COSTA at a time, as the paper's appendix does.

    Example: costa ablate --id cub --ood inat --only views --only admission
    """
    setup = _setup(locals())
    from .benchmark import ablations

    cli.publish(ablations.ablate(setup, only or ()), form, json, report)


def _setup(options: dict[str, Any]) -> Setup:
    """The options that ``run`` and ``ablate`` have in common, checked."""
    inputs = [*map(Path, options["known"] + options["ood"])]
    inputs += [options["examples"], options["descriptions"]]
    cli.check_outputs(options["json"], options["report"], inputs=inputs)
    text = options["unknown_share"].strip().lower()
    try:
        divisor = 100 if text.endswith("%") else 1
        share = None if text == "all" else float(text.removesuffix("%")) / divisor
    except ValueError:
        raise InputError(
            f"--unknown-share takes a number from 0 to 1 or all, not {text!r}."
        ) from None
    given = {k: v for k, v in options.items() if k in Setup.__annotations__ and v is not None}
    return Setup(**{**given, "id": options["known"], "unknown_share": share})


@app.command()
def data(
    names: Annotated[list[str] | None, typer.Argument(help="[default: all 13]")] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Fetch those that are missing and open to all.")
    ] = False,
    data_root: DataRoot = None,
    json: JsonOption = None,
) -> None:
    """Show which of the paper's data sets are present, and download the open ones.

    Most are for non-commercial research only; each set's own terms apply.

    Example: costa data cub inat --download
    """
    cli.check_outputs(json)
    root, every = data_root or default_root(), KNOWN | POOLS
    wanted = every if not names or "all" in names else names
    chosen = {name.lower(): choose(every, name, "data set") for name in wanted}
    results: list[dict[str, Any]] = []
    failures = []
    for name, dataset in chosen.items():
        status = "missing: add --download" if dataset.archives else f"get from {dataset.source}"
        try:
            if download and dataset.archives and not dataset.find(root):
                install(dataset.archives, root, dataset.folders[0])
            if dataset.find(root):
                with warnings.catch_warnings(action="ignore"):  # the table gives the count
                    found = sum(path.exists() for path in dataset.read(name, root).paths)
                status = "ready" if found == dataset.size else f"has {found:,} images"
        except InputError as error:
            failures.append(str(error))
            status = "failed"
        folder = dataset.find(root) or root / dataset.folders[0]
        results.append(
            {"name": name, "folder": str(folder), "status": status, "size": dataset.size}
        )
    rows = [[r["name"], f"{r['size']:,}", r["folder"], r["status"]] for r in results]
    show(
        ResultTable("The paper's data sets", ["Name", "Images", "Folder", "Status"], rows, labels=4)
    )
    if json:
        write_json(json, {"data_root": root}, results)
    if failures:
        raise InputError(" ".join(failures))


@app.command()
def demo(
    out: DemoFolderOption = Path("out/costa-demo"),
    encoder: cli.EncoderOption = DINO,
    device: DeviceOption = "auto",
) -> None:
    """Name handwritten digits from five examples each, and reject patches of photos.

    Needs no data; downloads the encoder (88 MB) once.

    Example: costa demo --out my-demo
    """
    from .demo import RESOLUTION, write_demo_photos

    write_demo_photos(out)
    run(
        [str(out / "stream")],
        [str(out / "unknown")],
        examples=out / "examples",
        encoder=encoder,
        resolution=RESOLUTION,
        device=device,
        json=out / "results.json",
        report=out / "report.html",
    )


def main() -> None:
    cli.run(app, "costa", sys.argv[1:])


def main_run() -> None:
    cli.run(app, "costa", ["run", *sys.argv[1:]])
