"""How a classifier ages: train it year by year, and after each year test it on every year."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import metrics
from ._shared.console import progress
from ._shared.errors import InputError, choose
from ._shared.metrics.common import mean
from ._shared.vision.device import pick_device
from ._shared.vision.embedder import Embedder
from .classifiers import CLASSIFIERS, Classifier
from .comparison import SCORES, Comparison
from .features import DEFAULT_ENCODER, Features, load_features


def year_by_year(
    classifier: Classifier, features: Features, advance: Callable[[int], None] = lambda _: None
) -> dict[str, Any]:
    """Score a fresh `classifier`. Row i of ``matrix`` is trained to year i; column j is year j.

    A class that it has not seen stays in the test set, and counts as an error.
    """
    years, test = features.years, features.is_test
    queries, truth, asked = features.embedding[test], features.label[test], features.year[test]
    matrix, seen = np.full((2, len(years), len(years)), np.nan)
    began = time.perf_counter()
    for i, year in enumerate(years):
        taught = ~test & (features.year == year)
        classifier.partial_fit(features.embedding[taught], features.label[taught])
        if classifier.classes_:
            right = classifier.predict(queries) == truth
            nameable = np.isin(truth, classifier.classes_)
            matrix[i] = [mean(right[asked == other]) for other in years]
            seen[i] = [mean(nameable[asked == other]) for other in years]
        advance(1)
    age = np.subtract.outer(years, years).T  # test year less training year
    return {
        "years": years,
        "matrix": matrix.tolist(),
        **{name: getattr(metrics, name)(matrix) for name in SCORES},
        "forward_error_new": 1 - metrics.a_fwd(seen),
        "forward_error_changed": metrics.a_fwd(seen - matrix),
        "accuracy_by_age": {int(a): mean(matrix[age == a]) for a in np.unique(age)},
        "parameters": classifier.n_parameters,
        "seconds": time.perf_counter() - began,
    }


def evaluate(
    source: str | Path,
    *,
    classifiers: Sequence[str] = tuple(CLASSIFIERS),
    encoders: Sequence[str] = (),
    resolution: int | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Comparison:
    """Run each classifier on a features file, or on a data set with each encoder."""
    source = Path(source)
    kinds = {name.lower(): choose(CLASSIFIERS, name, "classifier") for name in classifiers}
    if source.is_file() and (encoders or resolution):
        raise InputError(f"{source} holds embeddings already. Drop --encoder and --resolution.")
    names = (
        [source.name] if source.is_file() else list(dict.fromkeys(encoders or [DEFAULT_ENCODER]))
    )
    config = {"source": source, "classifiers": list(kinds), "encoders": names, "seed": seed}
    comparison = Comparison(
        {**config, "resolution": resolution, "device": str(pick_device(device))}
    )
    for encoder in names:
        features = load_features(source, Embedder(encoder, device=device, resolution=resolution))
        _check(source, features)
        tested = int(features.is_test.sum())
        comparison.config.update(
            train=len(features.label) - tested, test=tested, skipped=features.skipped
        )
        with progress("Year by year", len(kinds) * len(features.years)) as advance:
            for name, kind in kinds.items():
                scores = year_by_year(kind(device=device, seed=seed), features, advance)
                comparison.results.append({"encoder": encoder, "classifier": name, **scores})
    return comparison


def _check(source: Path, features: Features) -> None:
    if len(features.years) < 2:
        raise InputError(
            f"{source} has only the year {features.years[0]}. Ageing needs two or more."
        )
    if features.is_test.all() or not features.is_test.any():
        lacking = "training" if features.is_test.all() else "test"
        raise InputError(f"{source} has no {lacking} rows. A cell needs two groups to be split.")
