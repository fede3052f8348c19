"""The orders in which boxes are shown. Built once, in arrays, so that a page needs no scan."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, get_args

import numpy as np

from .._shared.errors import InputError
from .._shared.names import name_key
from ..dataset import reviewing
from ..dataset.catalog import Catalog
from ..dataset.suggestions import NONE, listed_classes

PAGE = 24
Queue = Literal["suggest", "cell", "audit", "doubt", "sure", "dispute"]
_ROW = [
    ("id", "i8"),
    ("cell", "i4"),  # -1 for a box with neither label nor suggestion
    ("labelled", "?"),
    ("sureness", "f4"),  # infinite without votes
    ("place", "f8"),  # infinite without a suggestion that waits
    ("sampled", "?"),
]


class Queues:
    """Each queue is an array of positions in `ids`. They are the same for every rater."""

    def __init__(self, catalog: Catalog) -> None:
        self.revision = reviewing.revision(catalog)
        self._cells: dict[tuple[str, int], int] = {}
        table = np.fromiter(self._rows(catalog), _ROW)
        if not len(table):
            raise InputError(f"{catalog.folder} has no kept crops to review. See `camit status`.")
        self.ids = table["id"].copy()
        self._cell = table["cell"].copy()

        # A box's sort key depends on its id alone, so the sample stays when the data set grows.
        shuffled = np.random.default_rng(0).random(self.ids[-1] + 1)[self.ids].argsort()
        labelled = table["labelled"]
        waiting = ~labelled & ~table["sampled"] & (np.isfinite(table["place"]) | (self._cell < 0))
        self._orders = {
            "suggest": _sorted(shuffled[waiting[shuffled]], table["place"]),
            "audit": shuffled[labelled[shuffled]],
            "doubt": _sorted(
                np.flatnonzero(labelled & np.isfinite(table["sureness"])), table["sureness"]
            ),
            "sure": shuffled[table["sampled"][shuffled]],
        }
        in_a_cell = shuffled[self._cell[shuffled] >= 0]
        sizes = np.bincount(self._cell[in_a_cell], minlength=len(self._cells))
        by_cell = np.split(_sorted(in_a_cell, self._cell), sizes.cumsum()[:-1])
        self._by_cell = dict(zip(self._cells, by_cell, strict=False))

        listed = listed_classes(catalog)
        if not listed and catalog.stage_settings("first"):
            listed = catalog.settings.class_names()
        self._classes = [*(label for label, _ in self._cells if label != NONE), *listed]

    def _rows(self, catalog: Catalog) -> Iterator[tuple[Any, ...]]:
        excluded = {name.lower() for name in catalog.settings.exclude}
        for box, shown, year, labelled, sureness, place, offer in reviewing.reviewable(catalog):
            if shown.lower() not in excluded:
                cell = self._cells.setdefault((shown, year), len(self._cells)) if shown else -1
                sureness = np.inf if sureness is None else sureness
                place = np.inf if place is None else place
                yield box, cell, labelled, sureness, place, offer == "sample"

    def __contains__(self, box: int) -> bool:
        return bool(self.ids[min(int(np.searchsorted(self.ids, box)), len(self.ids) - 1)] == box)

    def classes(self, catalog: Catalog) -> list[str]:
        """What a correction may be: each class once, with those that raters have typed."""
        spelled: dict[str, str] = {}
        for name in (*self._classes, *sorted(reviewing.raters_classes(catalog))):
            spelled.setdefault(name_key(name), name)
        return sorted(spelled.values())

    def order(self, catalog: Catalog, queue: Queue, label: str = "", year: int = 0) -> np.ndarray:
        if queue == "dispute":
            # Settled ones stay, so that a page does not shift under whoever works on it.
            boxes = [*(one.box for one in reviewing.disputes(catalog)), *reviewing.settled(catalog)]
            return np.flatnonzero(np.isin(self.ids, boxes))
        if queue != "cell":
            return self._orders[queue]
        return self.cells(catalog).get((label, year), np.zeros(0, int))

    def cells(self, catalog: Catalog) -> dict[tuple[str, int], np.ndarray]:
        """The crops of each class and year, with those that raters have put there.

        A corrected suggestion leaves its cell. A corrected label stays in its own as well, so that
        other raters judge it without seeing the correction.
        """
        arrived: dict[tuple[str, int], list[int]] = defaultdict(list)
        left = np.zeros(len(self.ids), bool)
        for box, label, year, had_label in reviewing.relabelled(catalog):
            if box in self:
                position = int(np.searchsorted(self.ids, box))
                left[position] = not had_label
                if label != NONE:
                    arrived[label, year].append(position)
        cells = {cell: own[~left[own]] for cell, own in self._by_cell.items()}
        for cell, positions in arrived.items():
            cells[cell] = np.concatenate([cells.get(cell, np.zeros(0, int)), positions])
        return cells

    def done(self, catalog: Catalog, rater: str) -> dict[Queue, np.ndarray]:
        """For each queue, whether each box needs nothing more of the rater."""
        judged = reviewing.judged_by(catalog, rater)
        anywhere = np.isin(self.ids, [box for box, _ in judged])
        done: dict[Queue, np.ndarray] = dict.fromkeys(get_args(Queue), anywhere)
        done["audit"] = np.isin(self.ids, [box for box, audited in judged if audited])
        done["dispute"] = ~np.isin(self.ids, [one.box for one in reviewing.disputes(catalog)])
        return done

    def progress(self, catalog: Catalog, rater: str) -> dict[str, Any]:
        done = self.done(catalog, rater)
        cells = self.cells(catalog)
        in_a_cell = np.zeros(len(self.ids), bool)
        for own in cells.values():
            in_a_cell[own] = True
        queues = {
            "cell": {"size": int(in_a_cell.sum()), "done": int(done["cell"][in_a_cell].sum())}
        }
        for queue in get_args(Queue):
            if queue != "cell":
                order = self.order(catalog, queue)
                queues[queue] = {"size": len(order), "done": int(done[queue][order].sum())}
        return {
            "cells": [
                [*cell, len(cells[cell]), int(done["cell"][cells[cell]].sum())]
                for cell in sorted(cells)
            ],
            "classes": self.classes(catalog),
            "queues": queues,
        }


def _sorted(positions: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return positions[keys[positions].argsort(kind="stable")]
