"""What one method got on one pair of sets, and how that is written in a table."""

from pathlib import Path
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np

from .._shared.results import percent_interval
from .episodes import Episode
from .evaluation import Trace

HEADINGS = {
    "acc_s": "Acc_S",
    "acc_n": "Acc_N",
    "acc_h": "Acc_H",
    "auroc": "AUROC",
    "fpr95": "FPR95",
}
HIGHEST, LOWEST = ("Acc_S", "Acc_N", "Acc_H", "AUROC"), ("FPR95",)


class Scores(TypedDict):
    """Fractions, NaN where undefined, and the time that the method took on so many images."""

    acc_s: float
    acc_n: float
    acc_h: float
    auroc: float
    fpr95: float
    false_rejection_rate: float
    seconds: float
    images: float


class SeedScores(Scores):
    seed: int


class Result(Scores):
    """The means over the seeds, with each seed's own scores under ``seeds``."""

    id: str
    ood: str
    method: str
    caveat: str
    settings: dict[str, Any]
    seeds: list[SeedScores]


class Sample(NamedTuple):
    """The first seed's stream for one pair of sets, and each method's trace on it."""

    known: str
    unknown: str
    episode: Episode
    traces: dict[str, Trace]


def score_of(scores: Scores, key: str) -> float:
    """A score whose name is known only at run time."""
    return cast(dict[str, float], scores)[key]


def cell(results: list[Result], key: str) -> str:
    """The mean of a score over `results`, with its interval over seeds."""
    table = [[score_of(seed, key) for seed in result["seeds"]] for result in results]
    return percent_interval(np.mean(table, axis=0).tolist())


def label(result: Result) -> str:
    return f"{result['method']} ({result['caveat']})" if result["caveat"] else result["method"]


def rate(result: Result) -> str:
    speed = result["images"] / result["seconds"]
    return f"{speed:,.0f}" if speed >= 10 else f"{speed:.2g}"


def short(source: str) -> str:
    """Each path cut to its last two parts, for a heading."""
    paths = source.split(", then ")
    return ", then ".join("/".join(Path(p).parts[-2:]).lstrip("/") or p for p in paths)
