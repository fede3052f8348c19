"""The orders in which boxes are shown. Built once, in arrays, so that a page needs no scan."""

from typing import Any

import numpy as np

from .._shared.errors import InputError
from ..dataset.catalog import Catalog
from ..dataset.verdicts import judged_by, reviewable

PAGE = 24


class Queues:
    """Each queue is an array of positions in `ids`. They are the same for every rater."""

    def __init__(self, catalog: Catalog) -> None:
        cells: dict[tuple[str, int], int] = {}
        rows = reviewable(catalog)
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
        return np.isin(self.ids, np.fromiter(judged_by(catalog, rater, queue), np.int64))

    def progress(self, seen: np.ndarray) -> dict[str, Any]:
        done = np.bincount(self._cell[seen], minlength=len(self._sizes))
        cells = [
            [*cell, int(self._sizes[i]), int(done[i])] for cell, i in sorted(self._cells.items())
        ]
        return {"cells": cells, "classes": self.classes, "doubtful": len(self._doubt)}
