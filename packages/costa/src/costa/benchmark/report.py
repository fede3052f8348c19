"""The page that ``costa run --report`` writes."""

from typing import Any

import numpy as np

from .._shared.names import readable
from .._shared.report import COLOURS, Picture, Report
from .._shared.results import ResultTable
from .._shared.vision.images import thumbnail
from ..metrics import UNKNOWN
from .results import Result, Sample, score_of, short

# A grid has 36 pairs; its table covers all, and the plots show the first few.
PLOTTED_PAIRS = 4
MISTAKES = 16


def comparison_report(
    results: list[Result], samples: list[Sample], tables: list[ResultTable], config: dict[str, Any]
) -> Report:
    settings = {result["method"]: result["settings"] for result in reversed(results)}
    report = Report(
        "costa: open-set test-time adaptation",
        "Each method labelled the same stream of known and unknown images, with no labels to "
        "learn from. Plots show the first seed.",
        {**config, "method": settings},
        finding=finding(results),
    )
    for table in tables:
        report.table(table)
    for sample in samples[:PLOTTED_PAIRS]:
        many = len(samples) > 1
        pair = f": {short(sample.known)} with {short(sample.unknown)}" if many else ""
        plot_progress(report, sample, pair)
        _plot_scores(report, sample, pair)
        _show_mistakes(report, sample, pair)
    return report


def finding(results: list[Result]) -> str:
    """One sentence on which method did best, by the score that the streams allow."""
    for key, heading in (("acc_h", "Acc_H"), ("acc_s", "Acc_S"), ("acc_n", "Acc_N")):
        by_method: dict[str, list[float]] = {}
        for result in results:
            by_method.setdefault(result["method"], []).append(score_of(result, key))
        means = sorted(((np.mean(v), name) for name, v in by_method.items()), reverse=True)
        if np.isnan([mean for mean, _ in means]).any():
            continue
        (best, name), *rest = means
        if not rest:
            return f"{name} reached {heading} {100 * best:.1f}."
        second, rival = rest[0]
        return (
            f"{name} did best, with {heading} {100 * best:.1f}; "
            f"{rival} came next, with {100 * second:.1f}."
        )
    return ""


def _running(hits: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The share so far; undefined until there are enough images for it to settle."""
    count = np.cumsum(among)
    return np.where(count >= 20, np.cumsum(hits & among) / np.maximum(count, 1), np.nan)


def plot_progress(report: Report, sample: Sample, pair: str) -> None:
    truth = sample.episode.stream.truth
    known = truth != UNKNOWN
    shown = np.unique(np.linspace(0, len(truth) - 1, 300).astype(int))
    cached = any(trace.purity for trace in sample.traces.values())
    titles = ["Acc_H so far", "Known images rejected so far", "Cache purity"][: 2 + cached]
    note = "Purity is the share of cached images that belong to the class they are filed under."
    with report.figure(f"Along the stream{pair}", note if cached else "") as figure:
        axes = figure.subplots(1, len(titles))
        for i, (name, trace) in enumerate(sample.traces.items()):
            label = trace.answers.label
            colour = COLOURS[i % len(COLOURS)]
            acc_s = _running(label == truth, known)
            acc_n = _running(label == UNKNOWN, ~known)
            harmonic = 2 * acc_s * acc_n / np.maximum(acc_s + acc_n, 1e-12)
            axes[0].plot(shown + 1, 100 * harmonic[shown], label=name, color=colour)
            axes[1].plot(shown + 1, 100 * _running(label == UNKNOWN, known)[shown], color=colour)
            if trace.purity:
                position, purity = np.transpose(trace.purity)
                axes[2].plot(position, 100 * purity, color=colour)
        for axis, title in zip(axes, titles, strict=True):
            axis.set(title=title, xlabel="Images seen", ylabel="%", xlim=(0, len(truth)))
        figure.legend(loc="outside upper center", ncols=5)


def _plot_scores(report: Report, sample: Sample, pair: str) -> None:
    known = sample.episode.stream.truth != UNKNOWN
    across = min(len(sample.traces), 3)
    down = -(-len(sample.traces) // across)
    note = (
        "A method's scorer and threshold can change along the stream, so each score is shown "
        "less the threshold that it met. Images to the right of the line were rejected."
    )
    with report.figure(f"Unknown scores{pair}", note, height=0.5 + 2.3 * down) as figure:
        for i, (name, trace) in enumerate(sample.traces.items()):
            axis = figure.add_subplot(down, across, i + 1)
            margin = trace.answers.unknown_score - trace.answers.threshold
            edges = np.histogram_bin_edges(margin, 50).tolist()
            for side, title in ((known, "known"), (~known, "unknown")):
                axis.hist(margin[side], edges, alpha=0.65, label=None if i else title)
            axis.axvline(0, color=COLOURS[-1], linestyle="--", label=None if i else "threshold")
            axis.set(title=name, xlabel="Score less threshold", ylabel="Images")
        figure.legend(loc="outside upper center", ncols=3)


def _show_mistakes(report: Report, sample: Sample, pair: str) -> None:
    truth = sample.episode.stream.truth
    names = [*map(readable, sample.episode.task.names), "unknown"]
    for name, trace in sample.traces.items():
        label, confidence = trace.answers[:2]
        wrong = np.flatnonzero((label != truth) & (label != UNKNOWN))
        pictures = [
            Picture(
                thumbnail(image),
                f"{names[label[i]]}, {confidence[i]:.0%}",
                f"truly {names[truth[i]]}",
            )
            for i in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
            if (image := sample.episode.image(i)) is not None
        ]
        if pictures:
            report.gallery(f"Most confident mistakes of {name}{pair}", pictures)
