"""The paper's two figures, from measured windows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from .._shared.report import COLOURS, Report
from .._shared.stats import t_interval
from .protocols import Schedule
from .results import CEILING, Result, short, values
from .streams import Stream


def plot_worst(report: Report, by_stream: Mapping[str, Sequence[Result]]) -> None:
    """A bar for each method's worst window, and a panel for each stream."""
    across = min(3, len(by_stream))
    down = math.ceil(len(by_stream) / across)
    height = down * (1 + 0.26 * max(map(len, by_stream.values())))
    note = "Bars show one standard error over seeds."
    with report.figure("Worst-window accuracy", note, height=height) as figure:
        for place, (name, results) in enumerate(by_stream.items(), 1):
            axis = figure.add_subplot(down, across, place)
            for i, result in enumerate(results):
                mean, error, _, _ = t_interval(100 * np.array(values(result, "worst_accuracy")))
                axis.barh(i, mean, xerr=np.nan_to_num(error), color=_colour(i, result["method"]))
                axis.text(mean + np.nan_to_num(error) + 1.5, i, f"{mean:.1f}", va="center")
            axis.set_yticks(range(len(results)), [result["method"] for result in results])
            axis.set(title=short(name), xlim=(0, 108), xlabel="%")
            axis.invert_yaxis()
            axis.grid(False, axis="y")


def plot_over_time(
    report: Report, stream: Stream, results: Sequence[Result], schedule: Schedule
) -> None:
    """Each method's accuracy window by window, with the drifts that it saw."""
    name = results[0]["stream"]
    size = schedule.scored_per_window
    ends = schedule.scored(len(stream.y))[size - 1 :: size] + 1
    note = f"{stream.about} Means over seeds. A triangle's size is the share of seeds that saw it."
    with report.figure(f"Accuracy over time: {short(name)}", note) as figure:
        axis = figure.subplots()
        markers = 0
        for i, result in enumerate(results):
            method = result["method"]
            colour = _colour(i, method)
            accuracy = 100 * np.mean(values(result, "window_accuracy"), axis=0)
            axis.plot(ends, accuracy, ":" if method == CEILING else "-", color=colour, label=method)
            if seen := Counter(row for seed in result["seeds"] for row in seed.get("drifts", ())):
                markers += 1
                axis.scatter(
                    list(seen),
                    [0.04 * markers] * len(seen),
                    [10 + 60 * count / len(result["seeds"]) for count in seen.values()],
                    colour,
                    marker="^",
                    transform=axis.get_xaxis_transform(),
                    label=f"drift seen by {method}",
                )
        for i, row in enumerate(stream.drifts):
            axis.axvline(row, color="#6b7280", linestyle="--", label=None if i else "true drift")
        axis.set(xlabel="Row", ylabel="Accuracy in the window, %")
        figure.legend(loc="outside right upper")


def _colour(index: int, method: str) -> str:
    return "#6b7280" if method == CEILING else COLOURS[index % len(COLOURS)]
