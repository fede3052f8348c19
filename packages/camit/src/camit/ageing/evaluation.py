"""How a classifier ages: train it year by year, and after each year test it on every year."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import metrics
from .._shared.console import progress
from .._shared.errors import InputError, argument, choose
from .._shared.metrics.common import mean
from .._shared.vision.device import pick_device
from .._shared.vision.embedder import Embedder
from ..classifiers import CLASSIFIERS, NCM, Classifier
from ..dataset.boxes import Box
from ..dataset.features import DEFAULT_ENCODER, Features, embed_boxes
from ..encoders.series import trained_under, warn_if_split_changed, yearly_encoders
from ..pipeline.opening import open_catalog
from .comparison import SCORES, Comparison
from .features import load_features, split_boxes


def year_by_year(
    classifier: Classifier, features: Features, advance: Callable[[int], None] = lambda _: None
) -> dict[str, Any]:
    """Score a fresh `classifier`. Row i of ``matrix`` is trained to year i; column j is year j.

    A class that it has not seen stays in the test set, and counts as an error.
    """
    rows, began = [], time.perf_counter()
    for year in features.years:
        _teach(classifier, features, year)
        rows.append(_test(classifier, features, features.years))
        advance(1)
    return _scores(features.years, rows, classifier, time.perf_counter() - began)


def _teach(classifier: Classifier, features: Features, year: int) -> None:
    taught = ~features.is_test & (features.year == year)
    classifier.partial_fit(features.embedding[taught], features.label[taught])


def _test(classifier: Classifier, features: Features, years: list[int]) -> np.ndarray:
    """For each year, the accuracy and the share of classes that it knows: (2, years)."""
    if not classifier.classes_:
        return np.full((2, len(years)), np.nan)
    test = features.is_test
    truth, asked = features.label[test], features.year[test]
    right = classifier.predict(features.embedding[test]) == truth
    nameable = np.isin(truth, classifier.classes_)
    return np.array([[mean(x[asked == year]) for year in years] for x in (right, nameable)])


def _scores(
    years: list[int], rows: list[np.ndarray], last: Classifier, seconds: float
) -> dict[str, Any]:
    matrix, seen = np.stack(rows, 1)
    age = np.subtract.outer(years, years).T  # test year less training year
    return {
        "years": years,
        "matrix": matrix.tolist(),
        **{name: getattr(metrics, name)(matrix) for name in SCORES},
        "forward_error_new": 1 - metrics.a_fwd(seen),
        "forward_error_changed": metrics.a_fwd(seen - matrix),
        "accuracy_by_age": {int(a): mean(matrix[age == a]) for a in np.unique(age)},
        "parameters": last.n_parameters,
        "seconds": seconds,
    }


def _with_series(
    boxes: list[Box],
    series: Mapping[int, str],
    embedder: Callable[[str], Embedder],
    makers: Mapping[str, Callable[[], Classifier]],
) -> dict[str, dict[str, Any]]:
    """Row i embeds everything with the latest encoder of year i, and fits a classifier afresh."""
    years = sorted({box.year for box in boxes})
    rows: dict[str, list[np.ndarray]] = {name: [] for name in makers}
    seconds = dict.fromkeys(makers, 0.0)
    for year in years:
        fresh = {name: make() for name, make in makers.items()}
        # NCM forgets the earlier years, so they need no embedding.
        first = year if all(isinstance(c, NCM) for c in fresh.values()) else years[0]
        needed = [b for b in boxes if b.split == "test" or first <= b.year <= year]
        features = embed_boxes(needed, embedder(series[max(y for y in series if y <= year)]))
        for name, classifier in fresh.items():
            began = time.perf_counter()
            for then in (y for y in years if first <= y <= year):
                _teach(classifier, features, then)
            rows[name].append(_test(classifier, features, years))
            seconds[name] += time.perf_counter() - began
    return {name: _scores(years, rows[name], fresh[name], seconds[name]) for name in makers}


def evaluate(
    source: str | Path,
    *,
    classifiers: Sequence[str] = tuple(CLASSIFIERS),
    encoders: Sequence[str] = (),
    resolution: int | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Comparison:
    """Run each classifier on a features file, or on a data set with each encoder or series."""
    source = Path(source)
    kinds = {name.lower(): choose(CLASSIFIERS, name, "classifier") for name in classifiers}
    if source.is_file() and (encoders or resolution):
        raise InputError(
            f"{source} holds embeddings already. "
            f"Drop {argument('encoders', '--encoder')} and {argument('resolution')}."
        )
    names = (
        [source.name] if source.is_file() else list(dict.fromkeys(encoders or [DEFAULT_ENCODER]))
    )
    config = {"source": source, "classifiers": list(kinds), "encoders": names, "seed": seed}
    comparison = Comparison(
        {**config, "resolution": resolution, "device": str(pick_device(device))}
    )
    makers = {name: partial(kind, device=device, seed=seed) for name, kind in kinds.items()}
    embedder = partial(Embedder, device=device, resolution=resolution)
    if not source.is_file():
        boxes = split_boxes(source)
        _check(
            source, [box.year for box in boxes], [box.split == "test" for box in boxes], comparison
        )
        with open_catalog(source) as catalog:
            for encoder in names:
                warn_if_split_changed(encoder, trained_under(encoder), catalog)
    for encoder in names:
        if series := {} if source.is_file() else yearly_encoders(encoder):
            if min(series) > (first := min(box.year for box in boxes)):
                raise InputError(
                    f"The series {encoder} has no encoder for {first}. Train that year too."
                )
            found = _with_series(boxes, series, embedder, makers)
        else:
            features = load_features(source, embedder(encoder))
            _check(source, features.year, features.is_test, comparison)
            comparison.config["skipped"] = features.skipped
            with progress("Year by year", len(kinds) * len(features.years)) as advance:
                found = {n: year_by_year(make(), features, advance) for n, make in makers.items()}
        comparison.results += [{"encoder": encoder, "classifier": n, **found[n]} for n in kinds]
    return comparison


def _check(source: Path, years: ArrayLike, is_test: ArrayLike, comparison: Comparison) -> None:
    """Refuse what cannot be evaluated, and record the size of each side."""
    if len(distinct := np.unique(years)) < 2:
        raise InputError(f"{source} has only the year {distinct[0]}. Ageing needs two or more.")
    tested = int(np.sum(is_test))
    comparison.config.update(train=np.size(is_test) - tested, test=tested)
    if tested in (0, np.size(is_test)):
        lacking = "training" if tested else "test"
        raise InputError(f"{source} has no {lacking} rows. A cell needs two groups to be split.")
