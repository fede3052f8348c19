"""The orders in which boxes are shown. Built once, in arrays, so that a page needs no scan."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._shared.errors import InputError
from .._shared.names import name_key
from .._shared.review.log import standing
from .._shared.review.source import DISPUTE
from ..dataset import verdicts
from ..dataset.boxes import FILTERED, JOINED
from ..dataset.catalog import Catalog
from ..dataset.renaming import RENAMINGS
from ..dataset.suggestions import listed_classes
from ..dataset.verdicts import NONE, PRIOR_LABEL, SHOWN

Cell = tuple[str, int]
# After any of these, the labels or the votes may differ.
_LABELLING = "'import', 'suggest', 'accept', 'first', 'second', 'students', 'consensus'"
_ROW = [
    ("id", "i8"),
    ("cell", "i4"),  # -1 for a box with neither label nor suggestion
    ("labelled", "?"),
    (
        "sureness",
        "f4",
    ),  # of its least sure vote, below 0 if that is against; infinite without votes
    ("place", "f8"),  # infinite without a suggestion
    ("sampled", "?"),
]


def revision(catalog: Catalog) -> tuple[float, int | None]:
    """Changes whenever a command has changed what there is to review."""
    seconds = catalog.one(f"SELECT total(seconds) FROM stages WHERE name IN ({_LABELLING})")
    return seconds, catalog.note(RENAMINGS)


class Queues:
    """Each queue is an array of positions in `ids`. They are the same for every rater."""

    def __init__(self, catalog: Catalog) -> None:
        self.revision = revision(catalog)
        self._cells: dict[Cell, int] = {}
        table = np.fromiter(self._rows(catalog), _ROW)
        if not len(table):
            raise InputError(f"{catalog.folder} has no kept crops to review. See `camit status`.")
        self.ids, cell, labelled = table["id"].copy(), table["cell"], table["labelled"]

        # A box's sort key depends on its id alone, so the sample stays when the data set grows.
        shuffled = np.random.default_rng(0).random(self.ids[-1] + 1)[self.ids].argsort()
        voted = np.flatnonzero(labelled & np.isfinite(table["sureness"]))
        self._orders = {
            "sure": shuffled[table["sampled"][shuffled]],
            "suggest": _sorted(shuffled[~(labelled | table["sampled"])[shuffled]], table["place"]),
            "audit": shuffled[labelled[shuffled]],
            "doubt": _sorted(voted, table["sureness"]),
        }
        in_a_cell = shuffled[cell[shuffled] >= 0]
        sizes = np.bincount(cell[in_a_cell], minlength=len(self._cells))
        by_cell = np.split(_sorted(in_a_cell, cell), sizes.cumsum()[:-1])
        self._by_cell = dict(zip(self._cells, by_cell, strict=False))

        listed = listed_classes(catalog)
        if not listed and catalog.stage_settings("first"):
            listed = catalog.settings.class_names()
        self._classes = [*(label for label, _ in self._cells), *listed]

    def _rows(self, catalog: Catalog) -> Iterator[tuple[Any, ...]]:
        excluded = {name.lower() for name in catalog.settings.exclude}
        for box, shown, year, labelled, sureness, place, offer in catalog.pages(
            f"""SELECT boxes.id, coalesce({PRIOR_LABEL}, suggested, ''), year,
                {PRIOR_LABEL} IS NOT NULL,
                (SELECT min(iif(votes.label IS {PRIOR_LABEL}, 1, -1) * votes.confidence)
                 FROM votes WHERE votes.box = boxes.id), place, offer
            FROM {JOINED} LEFT JOIN suggestions ON suggestions.box = boxes.id
            WHERE boxes.id > ? AND {FILTERED} ORDER BY boxes.id"""
        ):
            if shown.lower() not in excluded:
                cell = self._cells.setdefault((shown, year), len(self._cells)) if shown else -1
                sureness = np.inf if sureness is None else sureness
                place = np.inf if place is None else place
                yield box, cell, labelled, sureness, place, offer == "sample"

    def __contains__(self, box: int) -> bool:
        return bool(self.ids[min(int(np.searchsorted(self.ids, box)), len(self.ids) - 1)] == box)

    def classes(self, catalog: Catalog) -> list[str]:
        """What a correction may be: each class once, with those that raters have given."""
        given = catalog.execute(
            """SELECT DISTINCT label FROM log WHERE label <> shown
            AND step NOT IN (SELECT step FROM log WHERE kind = 'undo') ORDER BY label"""
        )
        spelled: dict[str, str] = {}
        for name in (*self._classes, *(name for (name,) in given)):
            spelled.setdefault(name_key(name), name)
        return sorted(set(spelled.values()) - {NONE})

    def orders(self, catalog: Catalog) -> dict[str, np.ndarray]:
        disputed = np.isin(self.ids, [one.box for one in verdicts.disputes(catalog)])
        return self._orders | {DISPUTE: np.flatnonzero(disputed)}

    def cells(self, catalog: Catalog) -> dict[Cell, np.ndarray]:
        """The crops of each class and year, with those that raters have put there.

        A corrected suggestion leaves its cell. A corrected label stays in its own as well, so that
        other raters judge it without seeing the correction.
        """
        arrived: dict[Cell, list[int]] = defaultdict(list)
        left = np.zeros(len(self.ids), bool)
        for box, label, year, had_label in catalog.execute(
            f"""SELECT boxes.id, iif(outside, ?, corrected) AS new, year, {PRIOR_LABEL} IS NOT NULL
            FROM {JOINED} WHERE boxes.id IN (SELECT box FROM log) AND new <> {SHOWN} ORDER BY 1""",
            [NONE],
        ):
            if box in self:
                position = int(np.searchsorted(self.ids, box))
                left[position] = not had_label
                if label != NONE:
                    arrived[label, year].append(position)
        cells = {cell: own[~left[own]] for cell, own in self._by_cell.items()}
        for cell, positions in arrived.items():
            cells[cell] = np.concatenate([cells.get(cell, np.zeros(0, int)), positions])
        return cells

    def done(self, catalog: Catalog, rater: str) -> dict[str, np.ndarray]:
        """By queue, whether the rater is done with each box. The key "" is for the rest."""
        judged, audited = [], []
        for box, entries in verdicts.by_box(catalog, "(rater = ? OR log.kind = 'undo')", rater):
            judged += [box] if standing(entries) else []
            # Only finished pages count in the audit, or it would hold more flags than chance gives.
            audited += (
                [box] if any(e.kind == "pass" and e.queue == "audit" for e in entries) else []
            )
        boxes = {"": judged, "audit": audited, DISPUTE: []}
        return {queue: np.isin(self.ids, own) for queue, own in boxes.items()}


def _sorted(positions: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return positions[keys[positions].argsort(kind="stable")]
