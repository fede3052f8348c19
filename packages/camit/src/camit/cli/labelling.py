"""The commands of the labelling loop: suggest, review, accept."""

from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import DeviceOption, PortOption, SeedOption
from .._shared.console import say
from .._shared.outputs import check_kind, table_with
from .._shared.results import ResultTable, percent
from .._shared.shell import command_line
from ..annotate.accepting import Acceptance
from ..extras import check
from ..listing import Listing
from ..pipeline import labelling
from .options import ClassNames, Dataset, DatasetEncoder
from .reporting import Shown, reporting


@reporting(writes="out")
def suggest(
    dataset: Dataset,
    classes: ClassNames = None,
    encoding: cli.EncodingOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write them as CSV, a row a crop.")
    ] = None,
    encoder: DatasetEncoder = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> Shown:
    """Suggest a label for each unlabelled crop, from class names and the labels so far.

    It needs no key. Run it again after a review: each verdict improves the rest.

    Example: camit suggest ds --classes names.txt
    """
    check_kind(out, table_with("item"))
    found = labelling.suggest(
        dataset, classes=classes, out=out, encoder=encoder, device=device, seed=seed
    )
    yield found


def review(
    dataset: Dataset,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs CAMIT_REVIEW_TOKEN.")
    ] = "127.0.0.1",
    port: PortOption = 8765,
) -> None:
    """Check suggestions and labels on a local web page, alone or with other raters.

    Example: camit review ds
    """
    check("fastapi", "build")
    from .._shared.guard import token_for
    from .._shared.review.server import serve
    from ..review.source import TOKEN, Crops

    token = token_for(host, TOKEN)
    serve(Crops(dataset), host, port, token)


@reporting()
def accept(
    dataset: Dataset,
    precision: Annotated[
        float, typer.Option(help="The least share of right labels, shown with 95% confidence.")
    ] = 0.98,
    seed: SeedOption = 0,
) -> Shown:
    """Accept the sure suggestions in bulk, once an audit confirms their precision.

    The first run draws a sample for you to check on the review page. The second accepts.

    Example: camit accept ds --precision 0.95
    """
    found = labelling.accept(dataset, precision=precision, seed=seed)
    counts = (found.offered, found.audited, found.wrong, len(found.sample), found.accepted)
    columns = ["Sure suggestions", "Audited", "Wrong", "To audit", "Accepted"]
    summary = _in_words(found, precision, dataset)
    table = ResultTable("Acceptance", columns, [[f"{n:,}" for n in counts]], labels=0)
    config = {"dataset": dataset, "precision": precision, "seed": seed}
    listing = Listing([table], config, [found._asdict()], summary=summary)
    yield listing
    say(summary)


def _in_words(found: Acceptance, precision: float, dataset: Path) -> str:
    if found.state == "waiting":
        return (
            f"Nothing is accepted yet. Check the {len(found.sample):,} crops under "
            f'"Audit of sure ones" in `camit review {command_line(dataset)}`, then run this again.'
        )
    if found.state == "refused":
        return (
            f"Nothing is accepted: with {found.wrong} wrong of {found.audited}, the audit cannot "
            f"show {percent(precision)}%. Run `camit suggest` again, which learns from it."
        )
    return (
        f"{found.accepted:,} suggestions are now labels. With 95% confidence, at least "
        f"{percent(found.least_precision)}% of them are right."
    )


def rename(
    dataset: Dataset,
    old: Annotated[str, typer.Argument(help="The class's name now.")],
    new: Annotated[str, typer.Argument(help="Its new name, or the class to merge it into.")],
) -> None:
    """Rename a class, or merge it into another. A model follows at its next update.

    Example: camit rename ds ramne ramen
    """
    count = labelling.rename(dataset, old, new)
    say(f"{count:,} label(s) changed from {old!r} to {new!r}.")


@reporting()
def verdicts(dataset: Dataset) -> Shown:
    """Sum up the review: the audit's accuracy, the raters' agreement, and what is disputed.

    Example: camit verdicts ds
    """
    from ..review.verdicts import summarise_verdicts

    yield summarise_verdicts(dataset)
