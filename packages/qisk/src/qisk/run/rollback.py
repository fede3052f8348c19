"""``qisk rollback``: lists a state's snapshots, and goes back to one."""

from pathlib import Path

from .._shared.errors import InputError
from .._shared.results import ResultTable
from ..storage.file import StateFile, load
from ..table.session import Session


def list_snapshots(path: Path) -> ResultTable:
    snapshots = load(path).snapshots.listed()
    rows = [[str(n), name, f"{changes:,}"] for n, (name, changes) in enumerate(snapshots, 1)]
    note = "Add --to NUMBER to go back to one."
    return ResultTable("Snapshots", ["Number", "Taken", "Labels since"], rows, note, labels=2)


def roll_back(path: Path, number: int) -> str:
    """Go back to the snapshot with this number, from 1. Returns what was done, in words."""
    with StateFile(path) as state:
        model = load(path)
        snapshots = model.snapshots.listed()
        if number > len(snapshots):
            raise InputError(f"{path} has {len(snapshots)} snapshots. Drop --to to list them.")
        model.roll_back(number - 1)
        if model.job:
            session = Session.of(model)
            for source in session.files:
                source.is_undone = True
            model.job = session.plain()
        state.save(model)
    name, changes = snapshots[number - 1]
    waiting = len(model.store.waiting)
    return f"Undid {changes:,} labels, back to {name!r}. {waiting:,} rows wait for a label."
