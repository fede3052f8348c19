"""What a run of ``qisk run`` found: its score, leaks and drifts, and the features that matter."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import terms
from .._shared.results import ResultTable, percent, write_json
from ..alerts.notices import Drift
from ..explanation import importances
from ..leaks import Leak, find_leaks
from ..served.ranking import RARE_SHARE, Ranking
from ..served.rows import NO_LABEL
from ..served.tally import LABEL_COUNTS, METHODS, WINDOW, Tally
from ..table.session import Session

_COUNTS = LABEL_COUNTS | {"reused_ids": "Rows that reused an id, and count as new"}
_BASELINES = {"last-label": "repeating the last label", "commonest-class": "the commonest class"}
_ALERT = "An alert says that a feature, or a class's share of the predictions, has changed."
_DRIFT = "A drift is a sudden rise in the share of wrong answers."
SHOWN = 10  # rows of a list in the terminal
REPORTED = 30  # and in a report
MAX_MARKED_POINTS = 30
MIN_RISE = 0.0005  # less would be shown as 0.000


def _ranking(tally: Tally, classes: int) -> Ranking | None:
    return Ranking.of_rarer(tally.logits) if classes == 2 else None


def scores_of(tally: Tally, classes: int) -> dict[str, dict[str, float]]:
    """The scores of the model, as "qisk", and of the more accurate baseline."""
    ours, *baselines = (score.results() for score in tally.scores)
    ranking = _ranking(tally, classes)
    ours |= {key: getattr(ranking, key, math.nan) for key in terms.RANKING_HEADINGS}
    ours |= {"log_loss": tally.log_loss, "estimated_accuracy": tally.expected_accuracy}
    pairs = zip(METHODS[1:], baselines, strict=True)
    name, best = max(pairs, key=lambda pair: pair[1]["mean_accuracy"])
    return {"qisk": ours, name: dict.fromkeys(ours, math.nan) | best}


@dataclass
class Summary:
    config: dict[str, Any]
    session: Session

    @cached_property
    def ranking(self) -> Ranking | None:
        """The rarer class's ranking, if there are two classes."""
        return _ranking(self.session.tally, len(self.session.spellings))

    @property
    def rare(self) -> Ranking | None:
        """The ranking, if its class is so rare that accuracy says little."""
        return self.ranking if self.ranking and self.ranking.base_rate < RARE_SHARE else None

    @property
    def results(self) -> list[dict[str, Any]]:
        """The model's scores, and then those of the more accurate baseline."""
        stream, session = str(self.config["file"]), self.session
        (_, ours), (name, baseline) = scores_of(session.tally, len(session.spellings)).items()
        return [
            {"stream": stream, "method": self.config["method"], **ours},
            {"stream": stream, "method": name, **baseline},
        ]

    @cached_property
    def leaks(self) -> list[Leak]:
        """The likely ones, if this run has learned anything."""
        return find_leaks(self.session.stream) if self.session.tally.labelled else []

    @property
    def label_counts(self) -> dict[str, int]:
        counts = self.session.tally.counts | {"reused_ids": self.session.source.reused_ids}
        store = self.session.stream.store
        waiting = sum(row.coming == NO_LABEL for row in store.waiting.values())
        return {**counts, "held": len(store.arrived), "waiting": waiting}

    @property
    def finding(self) -> str:
        """A sentence on how the run went, after one on each leak."""
        return " ".join([*map(str, self.leaks), self._outcome()])

    def _outcome(self) -> str:
        tally = self.session.tally
        found = len(self.session.source.alerts), len(self.drifts)
        alerts = " and ".join(map(_count, found, ("alert", "drift")))
        if not tally.losses and not tally.scored:
            return f"No row could be scored yet. {self._estimate()} There were {alerts}."
        if rare := self.rare:
            name = self.session.spellings[rare.label]
            return (
                f"{self.config['method']} ranked the class {name!r} with an "
                f"average precision of {percent(rare.average_precision)}% and an AUC of "
                f"{percent(rare.auc)}%. That class is {_share(rare.base_rate)}% of the scored rows "
                f"({rare.hits.sum():,.0f}). There were {alerts}."
            )
        ours, baseline = (percent(result["mean_accuracy"]) for result in self.results)
        return (
            f"{self.config['method']} was right on {ours}% of the scored rows, against {baseline}% "
            f"for {_BASELINES[self.results[1]['method']]}, with {alerts}."
        )

    def _estimate(self) -> str:
        tally = self.session.tally
        expected = percent(tally.expected_accuracy)
        if not tally.estimated:
            return ""
        return (
            f"By its own probabilities, the model expects to be right on {expected}% of the "
            f"{tally.estimated:,} rows with no label. That is an estimate, which a drift can belie."
        )

    @property
    def drifts(self) -> list[Drift]:
        """The drifts in this file, with rows counted among its labelled rows."""
        before = self.session.tally.learned_before
        own = (drift for drift in self.session.stream.drifts if drift.noticed > before)
        return [d._replace(row=max(d.row - before, 0) + 1, noticed=d.noticed - before) for d in own]

    @cached_property
    def importances(self) -> dict[str, float]:
        found = importances(self.session.stream) if self.session.stream.engine.rows else {}
        return {str(name): rise for name, rise in found.items()}

    def tables(self, most: int = SHOWN) -> list[ResultTable]:
        """Return the table of scores, and each other table that has rows."""
        others = (
            self._leaks(),
            self._thresholds(),
            self._labels(),
            self._alerts(most),
            self._drifts(most),
            self._features(most),
        )
        return [self._scores(), *(table for table in others if table.rows)]

    def write_json(self, path: Path) -> None:
        write_json(
            path,
            self.config,
            self.results,
            rows=self.session.source.rows,
            malformed_lines=self.session.source.malformed_lines,
            labels=self.label_counts,
            thresholds=self.ranking.thresholds() if self.ranking else [],
            alerts=self.session.source.alerts,
            leaks=[leak._asdict() for leak in self.leaks],
            drifts=[drift._asdict() for drift in self.drifts],
            feature_importances=self.importances,
        )

    def write_report(self, path: Path) -> None:
        from .._shared.report import Report

        advice = "The baseline is the better of the last label and the commonest class."
        if self.rare:
            advice = "Never predicting a rare class gives a high accuracy, so read AP and AUC."
        report = Report(
            f"qisk: {Path(self.config['file']).name}",
            f"{advice} {_ALERT} {_DRIFT}",
            self.config,
            finding=self.finding,
            terms=terms.TERMS,
        )
        scores, *others = self.tables(REPORTED)
        report.table(scores)
        if self.rare:
            with report.figure("Precision and recall") as figure:
                self._plot_precision(figure.subplots(), self.rare)
                figure.legend(loc="outside right upper")
        elif self.session.tally.curve:
            with report.figure("Accuracy over time") as figure:
                self._plot(figure.subplots())
                figure.legend(loc="outside right upper")
        for table in others:
            report.table(table)
        report.write(path)

    def _scores(self) -> ResultTable:
        tally = self.session.tally
        headings = terms.HEADINGS | terms.RANKING_HEADINGS
        if self.rare:
            headings = terms.RANKING_HEADINGS | terms.HEADINGS
        rows = []
        for result in self.results if tally.labelled else ():
            loss = "n/a" if math.isnan(result["log_loss"]) else f"{result['log_loss']:.3f}"
            rows.append([result["method"], *(percent(result[key]) for key in headings), loss])
        note = (
            f"In %, of the answers as they were served; worst of the {WINDOW}-row windows after "
            f"the first. {self.session.source.rows:,} rows: {tally.unlabelled:,} without a label, "
            f"{self.session.source.malformed:,} malformed. {self._estimate()}"
        ).rstrip()
        if not rows:
            estimate = [[self.config["method"], percent(tally.expected_accuracy)]]
            return ResultTable("Scores", ["Method", "Estimated acc."], estimate, note)
        return ResultTable("Scores", ["Method", *headings.values(), "Log loss"], rows, note)

    def _leaks(self) -> ResultTable:
        rows = [
            [str(name), percent(right), "where it is filled" if where_filled else "all"]
            for name, right, where_filled in self.leaks
        ]
        note = (
            "Each of these columns alone all but decides the label. If it is not known when a row "
            "is served, the scores are too good: add --drop COLUMN."
        )
        return ResultTable("Likely leaks", ["Column", "Right alone, %", "Rows"], rows, note)

    def _thresholds(self) -> ResultTable:
        columns = ["Threshold", "Rows flagged", "Precision, %", "Recall, %"]
        if not (rare := self.rare):
            return ResultTable("Thresholds", columns, [])
        rows = [
            [
                f"{t['threshold']:g}",
                f"{t['flagged']:,}",
                percent(t["precision"]),
                percent(t["recall"]),
            ]
            for t in rare.thresholds()
        ]
        name = self.session.spellings[rare.label]
        note = (
            f"{name!r} is {_share(rare.base_rate)}% of the scored rows. To predict it from one of "
            f"these probabilities on, add --threshold '{name}=P'."
        )
        return ResultTable("Thresholds", columns, rows, note)

    def _labels(self) -> ResultTable:
        counts = self.label_counts
        rows = [[text, f"{counts[key]:,}"] for key, text in _COUNTS.items() if counts[key]]
        note = f"{counts['waiting']:,} rows still wait for a label."
        return ResultTable("Late labels", ["Labels", "Count"], rows, note)

    def _alerts(self, most: int) -> ResultTable:
        alerts = self.session.source.alerts
        rows = [[f"{a['row']:,}", str(a["feature"]), str(a["kind"])] for a in alerts[-most:]]
        columns = ["Row", "Feature or class", "Change"]
        return ResultTable("Alerts", columns, rows, _ALERT + _last(most, len(alerts)), labels=3)

    def _drifts(self, most: int) -> ResultTable:
        drifts = self.drifts
        rows = [
            [
                f"{drift.row:,}",
                f"{percent(drift.error_before)} to {percent(drift.error_after)}",
                ", ".join(map(str, drift.moved)) or "none",
            ]
            for drift in drifts[-most:]
        ]
        columns = ["Labelled row", "Error, %", "Features that moved"]
        return ResultTable("Drifts", columns, rows, _DRIFT + _last(most, len(drifts)), labels=3)

    def _features(self, most: int) -> ResultTable:
        rises = self.importances.items() if self.session.tally.labelled else ()
        rows = [[name, f"{rise:.3f}"] for name, rise in rises if rise >= MIN_RISE][:most]
        note = "How much the log loss of the latest rows rises when a column's values are shuffled."
        return ResultTable("Features that matter", ["Feature", "Rise in log loss"], rows, note)

    def _plot_precision(self, axis: Any, rare: Ranking) -> None:
        label = self.config["method"]
        axis.step(100 * rare.recall, 100 * rare.precision, where="pre", label=label)
        axis.axhline(100 * rare.base_rate, color="#9ca3af", linestyle="--", label="guessing")
        axis.set(xlabel="Recall, %", ylabel="Precision, %", xlim=(0, 100), ylim=(-2, 102))

    def _plot(self, axis: Any) -> None:
        curves, name = np.transpose(self.session.tally.curve), self.results[1]["method"]
        rows, ours, baseline = curves[[0, 1, 1 + METHODS.index(name)]]
        style = ".-" if len(rows) < MAX_MARKED_POINTS else "-"
        axis.plot(rows, 100 * ours, style, label=self.config["method"])
        axis.plot(rows, 100 * baseline, style, label=name)
        for i, drift in enumerate(self.drifts):
            label = None if i else "drift"
            axis.axvline(drift.row, color="#9ca3af", linestyle="--", label=label, zorder=1)
        axis.set(xlabel="Labelled row", ylabel="Accuracy in the window, %")


def _share(fraction: float) -> str:
    return f"{100 * fraction:.2g}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number or 'no'} {noun}s"


def _last(most: int, count: int) -> str:
    return f" The last {most} of {count}." if count > most else ""
