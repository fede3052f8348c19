"""What ``GET /metrics`` gives, in Prometheus's text format. All of it counts from the start."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate

from ..table.session import Session
from .summary import scores_of

BOUNDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 2.0, math.inf)  # seconds
_SCORES = ("mean_accuracy", "balanced_accuracy", "macro_f1", "auc", "average_precision", "log_loss")


class Latencies:
    """A histogram for each route."""

    def __init__(self) -> None:
        self.counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(BOUNDS))
        self.seconds: dict[str, float] = defaultdict(float)

    def add(self, route: str, seconds: float) -> None:
        self.counts[route][bisect_left(BOUNDS, seconds)] += 1
        self.seconds[route] += seconds


def _family(name: str, kind: str, meaning: str, samples: Mapping[str, float]) -> str:
    """`samples` gives each value by what follows the name. No user's text is among those."""
    lines = (f"qisk_{name}{rest} {value}\n" for rest, value in samples.items() if value == value)
    return f"# HELP qisk_{name} {meaning}\n# TYPE qisk_{name} {kind}\n{''.join(lines)}"


def exposition(session: Session, latencies: Latencies) -> str:
    tally, stream = session.tally, session.stream
    histogram: dict[str, float] = {}
    for route, counts in latencies.counts.items():
        for bound, count in zip(BOUNDS, accumulate(counts), strict=True):
            limit = "+Inf" if bound == math.inf else bound
            histogram[f'_bucket{{route="{route}",le="{limit}"}}'] = count
        histogram[f'_sum{{route="{route}"}}'] = latencies.seconds[route]
        histogram[f'_count{{route="{route}"}}'] = sum(counts)
    alerts = Counter(alert["kind"] for alert in session.source.alerts)
    alerts["error"] = sum(drift.noticed > tally.learned_before for drift in stream.drifts)
    scores = {
        f'{{method="{method}",score="{key}"}}': result[key]
        for method, result in scores_of(tally, len(stream.classes)).items()
        for key in _SCORES
    }
    labels = {f'{{outcome="{outcome}"}}': count for outcome, count in tally.counts.items()}
    families: list[tuple[str, str, str, Mapping[str, float]]] = [
        ("rows_total", "counter", "Rows answered.", {"": session.source.rows}),
        ("waiting_rows", "gauge", "Rows that wait for a label.", {"": len(stream.store.waiting)}),
        ("held_labels", "gauge", "Labels held back as unfair.", {"": len(stream.store.arrived)}),
        ("labels_total", "counter", "Labels, by what they did.", labels),
        ("alerts_total", "counter", "Alerts.", {f'{{kind="{k}"}}': n for k, n in alerts.items()}),
        ("score", "gauge", "Scores of the answers that have labels.", scores),
        (
            "estimated_accuracy",
            "gauge",
            "By the model's probabilities.",
            {"": tally.expected_accuracy},
        ),
        ("request_seconds", "histogram", "Time from a body to its reply.", histogram),
    ]
    return "".join(_family(*family) for family in families)
