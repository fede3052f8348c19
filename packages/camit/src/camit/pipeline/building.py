"""``camit build``, ``status`` and ``split``: the work on a data set that is named by its folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .._shared.errors import InputError, choose
from .._shared.shell import command_line
from ..dataset import status as funnel
from ..dataset.boxes import boxes
from ..dataset.periods import period_named
from ..dataset.samples import draw_samples
from ..dataset.splitting import TEST_PER_CELL, Cell, split_catalog
from ..filter.faces import Faces
from ..listing import Listing
from .opening import open_catalog
from .plan import STAGES

if TYPE_CHECKING:
    from .._shared.report import Report


def build(
    dataset: str | Path,
    *,
    stages: Sequence[str] | None = None,
    ray: str | None = None,
    device: str = "auto",
    redo: bool = False,
) -> Listing[funnel.StageCount]:
    """Run what is still to do of a data set's stages, in their own order. A rerun resumes.

    Args:
        dataset: The data set's folder.
        stages: Their names, if not those under ``stages`` in ``camit.toml``.
        ray: Run on Ray, at ``HOST:PORT``, ``auto`` or ``local``.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        redo: Run the stages afresh, as after a change of model.

    Returns:
        The funnel: what each stage that has ever run keeps, drops and has yet to do.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=1, years=[2015]))
        >>> funnel = camit.build("ds", stages=["faces"])
        >>> [(step["stage"], step["kept"]) for step in funnel.results]
        [('import', 5), ('faces', 5)]
    """
    with open_catalog(dataset) as catalog:
        names = catalog.settings.stages if stages is None else stages
    asked = {choose(STAGES, name, "stage") for name in names}
    for stage in asked:
        stage.check_installed()
    tables = []
    for name, stage in STAGES.items():
        if stage in asked and (done := run_one(dataset, name, ray=ray, device=device, redo=redo)):
            tables = done.shown
    found = status(dataset)
    found.shown += tables
    return found


def run_one(
    dataset: str | Path,
    name: str,
    *,
    ray: str | None = None,
    device: str = "auto",
    redo: bool = False,
) -> Listing | None:
    """Run one stage. Those that label have results of their own."""
    with open_catalog(dataset, write=True) as catalog:
        return STAGES[name](catalog.settings, device).run(catalog, ray=ray, redo=redo)


def status(dataset: str | Path) -> Listing[funnel.StageCount]:
    """The funnel, with samples around each threshold for its report."""

    def draw(report: "Report") -> None:
        with open_catalog(dataset) as catalog:
            draw_samples(catalog, report)

    with open_catalog(dataset) as catalog:
        found = funnel.status(catalog)
    found.config["dataset"] = dataset
    found.draw = draw
    return found


def split(
    dataset: str | Path,
    *,
    test_per_cell: int = TEST_PER_CELL,
    by: str = "year",
    seed: int = 0,
    model_labels: bool = False,
) -> list[Cell]:
    """Set test boxes aside for each class and year, in place of any earlier split.

    No photo, group or copy of a photo is on both sides.

    Args:
        dataset: The data set's folder.
        test_per_cell: The most test boxes for one class in one year. Never more than half.
        by: ``year``, or ``quarter`` or ``month`` in its place, for photos with full dates.
        seed: Chooses the groups.
        model_labels: Also test on labels that a model gave and no rater has confirmed.

    Returns:
        Each class and year, with the number of its boxes on each side.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=6, years=[2015]))
        >>> cell = camit.split("ds", test_per_cell=2)[0]
        >>> cell.label, cell.year, cell.train, cell.test
        ('synthetic mini', 2015, 4, 2)
    """
    with open_catalog(dataset, write=True) as catalog:
        return split_catalog(
            catalog,
            test_per_cell=test_per_cell,
            period=period_named(by),
            seed=seed,
            model_labels=model_labels,
        )


def find_faces(dataset: Path, *, alone: bool = True) -> None:
    """Search the photos that are not searched yet. With none left, it takes no lock."""
    with open_catalog(dataset) as catalog:
        if not next(boxes(catalog, Faces(catalog.settings).pending), None):
            return
    if not alone:  # the other processes of a launch would time out while they wait
        raise InputError(
            f"Some photos are not searched for faces yet. "
            f"Run `camit faces {command_line(dataset)}` first."
        )
    run_one(dataset, Faces.name)
