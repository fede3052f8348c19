"""``camit build``: the stages in the paper's order."""

from collections.abc import Sequence
from pathlib import Path

from ._shared.errors import InputError
from .catalog import open_catalog
from .extras import check
from .filter.asking import Asking, ask
from .filter.content import Content
from .filter.dedupe import Dedupe
from .filter.detect import Detect
from .filter.faces import Faces
from .filter.occlusion import Occlusion
from .filter.running import run_stage
from .filter.stage import Stage
from .filter.status import status
from .listing import Listing
from .settings import STAGES, stage_name

FILTERS: dict[str, type[Stage]] = {
    kind.name: kind for kind in (Dedupe, Detect, Content, Faces, Occlusion)
}
_LABELLED = (
    "SELECT 1 FROM replies WHERE role IN ('first', 'second') UNION ALL SELECT 1 FROM verdicts"
)


def build(
    dataset: str | Path,
    *,
    stages: Sequence[str] | None = None,
    ray: str | None = None,
    device: str = "auto",
) -> Listing:
    """Run what is still to do of some stages, by default those in the settings; give the funnel."""
    with open_catalog(Path(dataset)) as catalog:
        listed = catalog.settings.stages if stages is None else stages
    asked = set(map(stage_name, listed))
    if "faces" in asked:  # now, not after hours of the stages before it
        check("deface", "build")
    tables = []
    for name in (name for name in STAGES if name in asked):
        if done := run_one(dataset, name, ray=ray, device=device):
            tables = done.shown
    funnel = status(dataset)
    funnel.shown += tables
    return funnel


def run_one(
    dataset: str | Path,
    name: str,
    *,
    ray: str | None = None,
    device: str = "auto",
    redo: bool = False,
) -> Listing | None:
    """Run one stage. Those that label have results of their own."""
    with open_catalog(Path(dataset), write=True) as catalog:
        if name in FILTERS:
            if name == "detect" and redo and catalog.one(_LABELLED):
                raise InputError(
                    "Teachers or raters have labelled these boxes, and new boxes would lose that "
                    "work. Import the photos into a new data set to detect them afresh."
                )
            stage = FILTERS[name](catalog.settings, device)
            if isinstance(stage, Asking):
                ask(catalog, stage, ray, redo=redo)
            else:
                run_stage(catalog, stage, ray=ray, redo=redo)
            return None
        from .annotate import consensus, teachers

        if name == "label":
            teachers.label(catalog, ray=ray, device=device, redo=redo)
            return consensus.funnel(catalog)
        for role in ("first", "second"):  # the class list or the least counts may have changed
            teachers.count_votes(catalog, role)
        catalog.commit(name)
        if name == "consensus":
            return consensus.consensus(catalog)
        from .annotate.students import students

        return students(catalog, device=device)
