"""Opens a data set under the stages of the plan."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from .._shared.errors import InputError
from .._shared.outputs import is_read_only
from .._shared.state import locked
from ..dataset.catalog import FILE, Catalog, Plan, connect
from ..dataset.rules import apply_thresholds, is_current
from ..dataset.verdicts import EARLIER, keep_earlier_decisions, settle_all
from .plan import STAGES
from .settings import Settings

PLAN = Plan(list(STAGES.values()), Settings)
# A reader that must apply new thresholds waits, since the processes of a launch all come together.
_READER_WAITS_SECONDS = 15


@contextmanager
def open_catalog(
    folder: str | Path, *, write: bool = False, create: bool = False
) -> Iterator[Catalog]:
    """Open a data set. A writer is alone; what it has not committed counts only if all ends well.

    Thresholds that have changed in the settings file are applied first.
    """
    path = Path(folder).resolve() / FILE
    if Path(folder).is_file() or not (create or path.exists()):
        raise InputError(f"{folder} is not a camit data set. Make one with `camit import`.")
    with locked(path) if write else nullcontext(), connect(path, PLAN) as catalog:
        read_only = any(map(is_read_only, (path, path.parent)))
        if catalog.note(EARLIER) or not is_current(catalog):
            alone = write or read_only
            with nullcontext() if alone else locked(path, wait=_READER_WAITS_SECONDS):
                # Or the run that we waited for has done it.
                if catalog.note(EARLIER) or not is_current(catalog):
                    keep_earlier_decisions(catalog)
                    apply_thresholds(catalog)
                    settle_all(catalog)
                    catalog.set_note(EARLIER, False)
                    catalog.commit()
        if read_only:
            catalog.forbid_writes()
        yield catalog
