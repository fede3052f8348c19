"""The page that ``qisk bench --report`` writes: the paper's two figures, from measured windows."""

from collections import Counter

import numpy as np

from .._shared.report import COLOURS, Report
from .._shared.stats import t_interval
from .comparison import CEILING, Comparison, short, values


def comparison_report(comparison: Comparison) -> Report:
    report = Report(
        "qisk: classifiers under concept drift",
        "A stream is scored in windows, and the worst window shows how badly a drift hurts. "
        "On generated streams, the true concept is the ceiling that label noise leaves.",
        comparison.config,
    )
    for table in comparison.tables():
        report.table(table)
    _plot_worst(report, comparison)
    for name in comparison.streams:
        _plot_over_time(report, comparison, name)
    return report


def _plot_worst(report: Report, comparison: Comparison) -> None:
    across = min(3, len(comparison.streams))
    down = -(-len(comparison.streams) // across)
    height = down * (1 + 0.26 * len(comparison.config["methods"]))
    note = "Bars show one standard error over seeds."
    with report.figure("Worst-window accuracy", note, height=height) as figure:
        for place, name in enumerate(comparison.streams, 1):
            axis, results = figure.add_subplot(down, across, place), comparison.on(name)
            for i, result in enumerate(results):
                mean, error, _, _ = t_interval(100 * np.array(values(result, "worst_accuracy")))
                axis.barh(i, mean, xerr=np.nan_to_num(error), color=_colour(i, result["method"]))
                axis.text(mean + np.nan_to_num(error) + 1.5, i, f"{mean:.1f}", va="center")
            axis.set_yticks(range(len(results)), [result["method"] for result in results])
            axis.set(title=short(name), xlim=(0, 108), xlabel="%")
            axis.invert_yaxis()
            axis.grid(False, axis="y")


def _plot_over_time(report: Report, comparison: Comparison, name: str) -> None:
    stream, schedule = comparison.streams[name], comparison.schedule
    size = schedule.scored_per_window
    ends = schedule.scored(len(stream.y))[size - 1 :: size] + 1
    note = f"{stream.about} Means over seeds. A triangle's size is the share of seeds that saw it."
    with report.figure(f"Accuracy over time: {short(name)}", note) as figure:
        axis, markers = figure.subplots(), 0
        for i, result in enumerate(comparison.on(name)):
            method, colour = result["method"], _colour(i, result["method"])
            accuracy = 100 * np.mean(values(result, "window_accuracy"), axis=0)
            axis.plot(ends, accuracy, ":" if method == CEILING else "-", color=colour, label=method)
            if seen := Counter(row for seed in result["seeds"] for row in seed.get("drifts", ())):
                markers += 1
                axis.scatter(
                    list(seen),
                    [0.04 * markers] * len(seen),
                    [10 + 60 * count / comparison.setup.seeds for count in seen.values()],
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
