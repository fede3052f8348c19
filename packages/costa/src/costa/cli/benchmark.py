"""``costa run``, ``costa ablate`` and ``costa data``."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from .._shared import cli
from .._shared.cli import (
    DeviceOption,
    EncodingOption,
    Format,
    FormatOption,
    JsonOption,
    ReportOption,
    ResolutionOption,
    SeedsOption,
)
from .._shared.console import show
from .._shared.errors import InputError, choose
from .._shared.results import ResultTable, write_json
from ..benchmark.datasets import KNOWN, POOLS, default_root, download_command, download_size
from ..benchmark.download import install
from ..benchmark.runner import compare
from ..benchmark.setup import Setup
from ..methods import METHODS
from .options import (
    Appearance,
    DataRoot,
    Descriptions,
    Encoder,
    Examples,
    Known,
    Limit,
    Order,
    Preset,
    Share,
    Templates,
    Unknown,
    Views,
)

_DEFAULT_METHODS = ("zero-shot", "max-cosine", "adand", "costa", "costa-plus")


def run(
    known: Known,
    ood: Unknown,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help=f"{', '.join(METHODS)}, or your own as module.Class; with settings, "
            "costa:alpha=2,views=8. Repeat for more. "
            "[default: zero-shot, max-cosine, adand, costa, costa-plus]"
        ),
    ] = None,
    examples: Examples = None,
    with_names: Annotated[
        bool, typer.Option("--with-names", help="Use the classes' names beside --examples.")
    ] = False,
    encoder: Encoder = None,
    appearance: Appearance = None,
    vocabulary: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Nouns' embeddings under 'text', for stored sets."),
    ] = None,
    second_pass: Annotated[
        bool, typer.Option("--second-pass", help="Score costa-plus on a second pass.")
    ] = False,
    unknown_share: Share = "auto",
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
    encoding: EncodingOption = None,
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
    comparison = compare(_setup(locals()), method or _DEFAULT_METHODS)
    cli.publish(comparison, form, json, report)


def ablate(
    known: Known,
    ood: Unknown,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="entropy-cache, proto-cache, views, admission, share, detector, score, "
            "residuals, affinity, bonus or time. Repeat for more. [default: all]"
        ),
    ] = None,
    examples: Examples = None,
    encoder: Encoder = None,
    unknown_share: Share = "auto",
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
    encoding: EncodingOption = None,
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Change one part of COSTA at a time, as the paper's appendix does.

    Example: costa ablate --id cub --ood inat --only views --only admission
    """
    setup = _setup(locals())
    from ..benchmark import ablations

    cli.publish(ablations.ablate(setup, only or ()), form, json, report)


def _setup(options: dict[str, Any]) -> Setup:
    """The options that ``run`` and ``ablate`` have in common, checked."""
    inputs: list[Path | None] = [*map(Path, options["known"] + options["ood"])]
    inputs += [options["examples"], options["descriptions"], options.get("vocabulary")]
    cli.check_outputs(options["json"], options["report"], inputs=inputs)
    text = options["unknown_share"].strip().lower()
    try:
        divisor = 100 if text.endswith("%") else 1
        words: dict[str, Any] = {"all": None, "auto": "auto"}
        share = words[text] if text in words else float(text.removesuffix("%")) / divisor
    except ValueError:
        raise InputError(
            f"--unknown-share takes a number from 0 to 1 or all, not {text!r}."
        ) from None
    given = {k: v for k, v in options.items() if k in Setup.__annotations__ and v is not None}
    if "method" not in options:  # COSTA itself takes no second view
        given["appearance"] = "none"
    setup = Setup(**{**given, "id": options["known"], "unknown_share": share})
    _offer_download(setup)
    return setup


def _offer_download(setup: Setup) -> None:
    if not (missing := setup.missing()):
        return
    root = Path(setup.data_root)
    problem = f"{root} lacks {' and '.join(dataset.title for dataset in missing.values())}."
    question = f"{problem} Download ({download_size(missing)}, under the sets' own terms)?"
    if not (_has_terminal() and typer.confirm(question, err=True)):
        raise InputError(f"{problem} Run {download_command(missing, root)}, or set --data-root.")
    for dataset in missing.values():
        install(dataset.archives, root, dataset.folders[0])


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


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
        status = f"missing: add --download ({download_size([name])})"
        status = status if dataset.archives else f"get from {dataset.source}"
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
