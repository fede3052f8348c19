"""Runs every method on every stream for every seed, in parallel through joblib."""

import pickle
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import threadpool_limits

from .. import metrics
from .._shared.console import progress
from .._shared.errors import InputError, argument
from .._shared.results import mean_over_seeds
from ..core.heads import CATEGORY, WORD
from ..estimator import QISKEstimator
from ..frames import as_pandas
from ..paper import QuantumNystroem
from ..paper.kernels import fidelity
from ..paper.qubits import ToQubits
from ..stream import warm_up
from ..table.load import load_stream
from .adapters import adapted, makers
from .comparison import Comparison
from .methods import ABLATIONS, DEFAULT_METHODS, Qisk
from .peers import OnRecentRows
from .protocols import Schedule, evaluate
from .results import CEILING, Result
from .setup import Setup
from .streams import GENERATORS, ROWS, Stream, generate

SCORES = (
    "mean_accuracy",
    "worst_accuracy",
    "balanced_accuracy",
    "worst_balanced_accuracy",
    "macro_f1",
    "auc",
    "average_precision",
    "log_loss",
    "rows_per_second",
    "model_bytes",
)


def compare(
    setup: Setup, methods: Sequence[Any] | Mapping[str, Any] = DEFAULT_METHODS
) -> Comparison:
    """Score methods on streams, each through the same loop and with the same seeds.

    Args:
        setup: The streams, the seeds, and when labels arrive.
        methods: A list, or a mapping that names them. Each is a name as for ``qisk bench``, a
            scikit-learn estimator with `partial_fit`, or a function that takes a seed and gives a
            model with `partial_fit`, `predict_proba` and `classes_`. A list may hold mappings too.

    Returns:
        The results, which can also be written as JSON or as a report.

    Examples:
        >>> setup = Setup(streams=["sea"], seeds=1, rows=600, jobs=1)
        >>> [result["method"] for result in compare(setup, ["qisk"]).results]
        ['qisk', 'true concept']
    """
    methods = makers(methods)
    schedule = setup.schedule
    streams = {name: _open(name, source, setup, schedule) for name, source in setup.sources.items()}
    jobs = [
        (name, method, seed)
        for name in streams
        for method in methods
        for seed in range(setup.seeds)
    ]
    work = (delayed(_run)(methods[m], streams[s][seed], schedule, seed) for s, m, seed in jobs)
    runs: dict[tuple[str, str], list[dict[str, Any]]] = {}
    with progress("Running methods", len(jobs)) as advance:
        # Not every joblib backend can hand results back one by one.
        try:
            parallel = Parallel(setup.jobs, return_as="generator")
        except ValueError:
            parallel = Parallel(setup.jobs)
        for (name, method, _), run in zip(jobs, parallel(work), strict=True):
            runs.setdefault((name, method), []).append(run)
            advance(1)
    results: list[Result] = []
    for name, by_seed in streams.items():
        rows = {method: runs[name, method] for method in methods}
        if by_seed[0].concept is not None:
            rows[CEILING] = [_ceiling(s, schedule, seed) for seed, s in enumerate(by_seed)]
        for method, seeds in rows.items():
            result = {"stream": name, "method": method, **mean_over_seeds(seeds, SCORES)}
            results.append(cast(Result, result))
    return Comparison(setup, schedule, {name: each[0] for name, each in streams.items()}, results)


def ablate(setup: Setup) -> Comparison:
    """The paper's method with one part changed at a time, and the Nyström map's fidelity."""
    comparison = compare(setup, ABLATIONS)
    for name, stream in comparison.streams.items():
        angles = ToQubits(first := stream.numbers[: setup.window])(first)
        exact = fidelity(angles, angles)
        for anchors in (8, 16, 32):
            maps = (QuantumNystroem(n_anchors=anchors, random_state=s) for s in range(setup.seeds))
            errors = [
                np.linalg.norm(exact - f @ f.T) for f in (m.fit_transform(angles) for m in maps)
            ]
            kept = float(1 - np.mean(errors) / np.linalg.norm(exact))
            comparison.fidelity.append({"stream": name, "anchors": anchors, "fidelity": kept})
    return comparison


def _open(name: str, source: Any, setup: Setup, schedule: Schedule) -> list[Stream]:
    """The stream for each seed. A file is the same for all; the seed still reaches the methods."""
    if hasattr(frame := as_pandas(source), "to_csv"):
        # Through a file, so that a frame's dates, gaps and labels are read as any table's are.
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "frame.csv"), index=False)
            categories = [str(c) for c, kind in frame.dtypes.items() if kind == "category"]
            streams = [_read(path, setup, categories)] * setup.seeds
    elif not isinstance(source, str | Path):
        raise InputError(
            f"A stream is a name, a file or a data frame, not a {type(source).__name__}."
        )
    elif str(source).lower() in GENERATORS:
        rows = setup.rows or ROWS
        streams = [generate(str(source).lower(), rows=rows, seed=s) for s in range(setup.seeds)]
    elif source == "-" or Path(source).exists():
        streams = [_read(Path(source), setup, [])] * setup.seeds
    else:
        raise InputError(f"{str(source)!r} is not a file or one of: {', '.join(GENERATORS)}.")
    if len(schedule.scored(len(streams[0].y))) < schedule.scored_per_window:
        too_large = "label_delay" if schedule.label_delay else "window"
        raise InputError(
            f"{name} has {len(streams[0].y)} labelled rows, too few to score one window of "
            f"{schedule.window}. Give more rows, or a smaller {argument(too_large)}."
        )
    return streams


def _read(path: Path, setup: Setup, categories: list[str]) -> Stream:
    X, y, roles = load_stream(
        path,
        target=setup.target,
        id_column=setup.id,
        rows=setup.rows,
        kinds={**dict.fromkeys(setup.drop, "drop"), **setup.types},
        categories=categories,
        missing=setup.missing,
    )
    about = f"{len(y):,} rows, {X.shape[1]} features, {y.max() + 1} classes, in file order."
    return Stream(X, y, about=about, roles=tuple(roles))


def _run(
    make: Callable[[int], Any], stream: Stream, schedule: Schedule, seed: int
) -> dict[str, Any]:
    learner = adapted(make(seed), stream.y.max() + 1)
    X = stream.numbers
    if isinstance(learner, Qisk):
        X, learner.roles = stream.X, stream.roles
    elif isinstance(learner, OnRecentRows) and stream.roles:
        X = stream.X[:, np.not_equal(stream.roles, WORD)]
        learner.categorical = [role == CATEGORY for role in stream.roles if role != WORD]
    if isinstance(learner, Qisk | QISKEstimator):
        warm_up()  # so that the clock does not count compiling
    # One thread, so that speeds compare and sums do not depend on the number of workers.
    with threadpool_limits(1):
        predicted, p_true, seconds = evaluate(learner, X, stream.y, schedule)
    scored = schedule.scored(len(stream.y))
    # A learner counts the rows that it learned from; the plots need positions in the stream.
    learned = np.setdiff1d(np.arange(len(stream.y)), [] if schedule.label_batch else scored)
    noticed = [getattr(drift, "noticed", drift) for drift in getattr(learner, "drifts_", [])]
    return {
        "seed": seed,
        **_scores(stream.y[scored], predicted[scored], schedule),
        **ranking_scores(stream.y[scored], p_true[scored], stream.y.max() + 1),
        "log_loss": float(-np.log(p_true[scored].clip(1e-6)).mean()),
        "rows_per_second": len(stream.y) / seconds,
        "model_bytes": _size(learner),
        "drifts": [int(learned[count - 1]) + 1 + schedule.label_delay for count in noticed],
    }


def ranking_scores(y: np.ndarray, p_true: np.ndarray, classes: int) -> dict[str, float]:
    """The AUC, and the average precision of the rarer class. Both are NaN unless there are two."""
    if classes != 2 or y.min() == y.max():
        return {"auc": np.nan, "average_precision": np.nan}
    is_rare = y == np.bincount(y).argmin()
    # Rounded, so that rows with equal probabilities stay tied after the subtraction.
    p_rare = np.where(is_rare, p_true, 1 - p_true).round(12)
    return {
        "auc": float(roc_auc_score(is_rare, p_rare)),
        "average_precision": float(average_precision_score(is_rare, p_rare)),
    }


def _size(learner: object) -> float:
    try:
        return len(pickle.dumps(learner))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return np.nan


def _ceiling(stream: Stream, schedule: Schedule, seed: int) -> dict[str, Any]:
    assert stream.concept is not None
    scored = schedule.scored(len(stream.y))
    found = _scores(stream.y[scored], stream.concept[scored], schedule)
    return {"seed": seed, **dict.fromkeys(SCORES, np.nan), **found}


def _scores(y: np.ndarray, predicted: np.ndarray, schedule: Schedule) -> dict[str, Any]:
    size = schedule.scored_per_window
    windows = metrics.window_scores(y, predicted, window=size)
    return {
        "mean_accuracy": metrics.accuracy(y, predicted),
        "worst_accuracy": windows.min(),
        "balanced_accuracy": metrics.balanced_accuracy(y, predicted),
        "worst_balanced_accuracy": metrics.worst_window(
            y, predicted, window=size, score=metrics.balanced_accuracy
        ),
        "macro_f1": metrics.macro_f1(y, np.where(predicted < 0, np.array(None), predicted)),
        "window_accuracy": windows.tolist(),
    }
