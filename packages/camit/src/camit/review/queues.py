"""The orders in which boxes are shown. Built once, in arrays, so that a page needs no scan."""

from typing import Any

import numpy as np

from .._shared.errors import InputError
from ..catalog import Catalog

PAGE = 24
# A rater sees the label as it was before any verdict, so that no one sees another's.
SHOWN = "coalesce(given, agreed)"


class Queues:
    """Each queue is an array of positions in `ids`. They are the same for every rater."""

    def __init__(self, catalog: Catalog) -> None:
        cells: dict[tuple[str, int], int] = {}
        rows = catalog.pages(
            f"SELECT boxes.id, {SHOWN}, year, (SELECT min(iif(votes.label IS {SHOWN}, confidence, "
            "-confidence)) "
            "FROM votes WHERE box = boxes.id) FROM boxes JOIN photos ON photos.id = photo "
            f"WHERE boxes.id > ? AND {SHOWN} IS NOT NULL AND coalesce(boxes.dropped, 'review') = "
            "'review' ORDER BY boxes.id"
        )
        excluded = {name.lower() for name in catalog.settings.exclude}
        table = np.fromiter(
            (
                (key, cells.setdefault((label, year), len(cells)), np.inf if sure is None else sure)
                for key, label, year, sure in rows
                if label.lower() not in excluded
            ),
            [("id", "i8"), ("cell", "i4"), ("sure", "f4")],
        )
        if not len(table):
            raise InputError(
                f"{catalog.folder} has no labelled crops to review. Import or label some."
            )
        self.ids, self._cell, self._cells = table["id"].copy(), table["cell"].copy(), cells
        # A box's ticket depends on its id alone, so the sample stays when the data set grows.
        self._audit = np.random.default_rng(0).random(self.ids[-1] + 1)[self.ids].argsort()
        voted = np.flatnonzero(np.isfinite(table["sure"]))
        self._doubt = voted[table["sure"][voted].argsort(kind="stable")]
        self._sizes = np.bincount(self._cell)
        by_cell = self._audit[self._cell[self._audit].argsort(kind="stable")]
        self._by_cell = np.split(by_cell, self._sizes.cumsum()[:-1])
        names = {label for label, _ in cells}
        listed = (
            catalog.settings.class_names()
            if catalog.settings.classes or catalog.stage_settings("first")
            else ()
        )
        self.classes = sorted({*names, *listed})

    def __contains__(self, box: int) -> bool:
        return bool(self.ids[min(int(np.searchsorted(self.ids, box)), len(self.ids) - 1)] == box)

    def order(self, queue: str, label: str, year: int) -> np.ndarray:
        if queue != "cell":
            return self._audit if queue == "audit" else self._doubt
        return (
            self._by_cell[self._cells[label, year]]
            if (label, year) in self._cells
            else self._audit[:0]
        )

    def seen(self, catalog: Catalog, rater: str, queue: str | None = None) -> np.ndarray:
        """Whether the rater has judged each box; with `queue`, on a finished page of that one."""
        rows = catalog.execute(
            f"SELECT box FROM verdicts JOIN boxes ON id = box WHERE rater = ? AND shown = {SHOWN} "
            "AND (?2 IS NULL OR queue = ?2)",
            (rater, queue),
        )
        return np.isin(self.ids, np.fromiter((box for (box,) in rows), np.int64))

    def progress(self, seen: np.ndarray) -> dict[str, Any]:
        done = np.bincount(self._cell[seen], minlength=len(self._sizes))
        cells = [
            [*cell, int(self._sizes[i]), int(done[i])] for cell, i in sorted(self._cells.items())
        ]
        return {"cells": cells, "classes": self.classes, "doubtful": len(self._doubt)}
