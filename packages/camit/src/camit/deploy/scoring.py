"""The accuracy of a saved model on labelled photos that it has not learned."""

from typing import Literal, TypedDict

import numpy as np

from .._shared.results import ResultTable
from .._shared.stats import clustered_share
from ..dataset.features import Features
from ..listing import ACCURACY_RULE, Listing, in_words, with_interval
from ..naming.names import NEW
from .answers import Prediction

By = Literal["all", "year", "class"]


class Score(TypedDict):
    """The accuracy on some photos: all of them, those of a year, or those of a class.

    Attributes:
        of: The year or the class.
        right: For how many the closest class is theirs, whether or not they were called new.
        low: With `high`, the 95% interval of `accuracy`. It allows for groups.
        called_new: How many were called new, rightly or not.
    """

    by: By
    of: int | str
    photos: int
    right: int
    accuracy: float
    low: float
    high: float
    called_new: int


def score_answers(
    rows: Features, answers: list[Prediction], classes: list[str], left_out: dict[str, int]
) -> Listing[Score]:
    """Score the answers that a model of these `classes` gave.

    Args:
        left_out: How many other photos were ``learned`` already, or labelled ``by_model``.
    """
    right = np.array([one.closest for one in answers]) == rows.label
    is_new = np.array([one.label == NEW for one in answers])

    def score(by: By, of: int | str, chosen: np.ndarray) -> Score:
        accuracy, low, high, photos = clustered_share(right[chosen], rows.events[chosen])
        return Score(
            by=by,
            of=of,
            photos=photos,
            right=int(right[chosen].sum()),
            accuracy=accuracy,
            low=low,
            high=high,
            called_new=int(is_new[chosen].sum()),
        )

    overall = score("all", "all", np.ones(len(right), bool))
    years = [score("year", year, rows.year == year) for year in rows.years]
    names = [score("class", name, rows.label == name) for name in np.unique(rows.label).tolist()]
    names.sort(key=lambda one: one["accuracy"])

    summary = f"The model is right on {in_words(clustered_share(right, rows.events))}."
    note = f"{summary} {ACCURACY_RULE}"
    if left_out["learned"]:
        note += f" {left_out['learned']:,} photos are left out, since the model has learned them."
    if left_out["by_model"]:
        note += f" {left_out['by_model']:,} photos are left out, since a model labelled them."
    lacking = ", ".join(sorted(set(rows.label.tolist()) - set(classes)))
    tables = [
        _table("Year", years, note),
        _table(
            "Class", names, lacking and f"The model lacks {lacking}, so it can at best say {NEW}."
        ),
    ]
    return Listing(tables, {}, [overall, *years, *names], {"left_out": left_out}, summary=summary)


def _table(by: str, scores: list[Score], note: str) -> ResultTable:
    rows = [
        [
            str(one["of"]),
            f"{one['photos']:,}",
            with_interval(one["accuracy"], one["low"], one["high"]),
            f"{one['called_new']:,}",
        ]
        for one in scores
    ]
    columns = [by, "Photos", "Right, % (95% interval)", "Called new"]
    return ResultTable(f"Accuracy by {by.lower()}", columns, rows, note)
