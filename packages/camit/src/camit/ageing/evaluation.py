"""``camit evaluate``: each classifier on each encoder, under the paper's test of ageing."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import isabstract, signature
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._shared.console import progress, say
from .._shared.errors import InputError, argument, choose
from .._shared.names import name_key
from .._shared.plugins import own_class
from .._shared.vision.checkpoint import locate, training_record
from .._shared.vision.device import pick_device
from .._shared.vision.embedder import Embedder
from ..classifiers import CLASSIFIERS, NCM, KernelRidge
from ..classifiers.named import NamedKernelRidge
from ..dataset.boxes import Box
from ..dataset.features import Features, embed_boxes, embed_names
from ..dataset.periods import YEAR, Period, month_of, period_named
from ..dataset.splitting import TEST_PER_CELL, hold_out
from ..encoders.series import trained_under, warn_if_split_changed, yearly_encoders
from ..pipeline.labelling import Classes, class_list
from ..pipeline.opening import open_catalog
from .comparison import Comparison
from .features import encoder_of, read_features, split_boxes
from .protocol import Ageing, Learns, Tested, examine, size_of, summarise, teach, year_by_year

WITH_NAMES = "kernel+names"
Makers = Mapping[str, Callable[[], Learns]]


def evaluate(
    source: str | Path | Sequence[str | Path],
    *,
    classifiers: Sequence[str | type] = tuple(CLASSIFIERS),
    encoders: Sequence[str] = (),
    classes: Classes = None,
    by: str = "year",
    resolution: int | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Comparison:
    """Train classifiers one period at a time, and test each stage on every period.

    An encoder that was pretrained on the web has seen the later periods, which hides ageing. To
    measure ageing itself, use encoders that `train_encoder` made from the early years.

    Args:
        source: The folder of a data set that is split, or a features file; or several features
            files of the same photos, one for each encoder. A file without ``split`` is split by
            its ``group``, as `split` does.
        classifiers: Names from `camit.classifiers.CLASSIFIERS`; or your own, as a class or as
            ``module.Class``. It needs ``partial_fit``, ``decision_function`` and ``classes_``.
        encoders: Hub names, folders, or folders of yearly encoders; by default the data set's.
            For a features file and `classes`, the one that made the features.
        classes: Class names, or a file of them. Adds ``kernel+names``, which can also name the
            classes that have no photo yet.
        by: ``year``, or ``quarter`` or ``month`` for photos with full dates.
        resolution: The input's side in pixels, if not the encoder's own.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        seed: Of the classifiers, and of a features file's split.

    Returns:
        A result for each encoder and classifier, with its accuracies and its mistakes.

    Examples:
        >>> import camit, numpy as np
        >>> np.savez(
        ...     "features.npz",
        ...     embedding=[[1, 0], [0, 1]] * 2,
        ...     label=["911", "Macan"] * 2,
        ...     year=[2013, 2014] * 2,
        ...     split=["train", "train", "test", "test"],
        ... )
        >>> (result,) = camit.evaluate("features.npz", classifiers=["ncm-ti"]).results
        >>> result["matrix"], result["a_avg"]
        ([[1.0, 0.0], [1.0, 1.0]], 0.75)
    """
    source, *others = map(Path, [source] if isinstance(source, str | Path) else source)
    files = {str(path) if others else path.name: path for path in (source, *others)}
    if others and (encoders or classes or not all(map(Path.is_file, files.values()))):
        raise InputError("Several sources must all be features files, with no encoder or classes.")
    period = period_named(by)
    listed = class_list(classes)
    makers: Makers = dict(_maker(kind, device=device, seed=seed) for kind in classifiers)
    embedder = partial(Embedder, device=device, resolution=resolution)
    names = list(dict.fromkeys(encoders or (files if source.is_file() else [encoder_of(source)])))
    comparison = Comparison(
        {
            "source": source,
            "classifiers": list(makers),
            "encoders": names,
            "seed": seed,
            "by": period.unit,
            "resolution": resolution,
            "device": str(pick_device(device)),
        }
    )
    if source.is_file():
        _check_encoders_of_a_file(source, encoders, resolution, has_names=bool(listed))
    else:
        boxes = _boxes(source, names, period, comparison)

    for encoder in names:
        if series := yearly_encoders(encoder) if source.is_dir() else {}:
            if listed or period != YEAR:
                raise InputError(f"The series {encoder} goes by year, and reads no class names.")
            found = _with_series(boxes, encoder, series, embedder, makers)
        else:
            if source.is_file():
                features = _read_split(files.get(encoder, source), period, seed, comparison)
            else:
                features = embed_boxes(boxes, embedder(encoder)).by(period)
            _check(source, features.year, features.is_test, period, comparison)
            comparison.config["skipped"] = features.skipped
            own = dict(makers)
            if listed:
                kernel = KernelRidge(device=device, seed=seed)
                own[WITH_NAMES] = partial(_with_names, kernel, features, listed, embedder(encoder))
            with progress(f"By {period.unit}", len(own) * len(features.years)) as advance:
                found = {
                    n: year_by_year(make(), features, advance, period) for n, make in own.items()
                }
        for name, result in found.items():
            comparison.results.append({**result, "encoder": encoder, "classifier": name})
    return comparison


def _maker(kind: str | type, **settings: Any) -> tuple[str, Callable[[], Learns]]:
    """A classifier's name, and what makes one with those of the `settings` that it takes."""
    if isinstance(kind, str):
        name = kind if "." in kind else kind.strip().lower()
        made = (
            own_class(kind, "classifier")
            if "." in kind
            else choose(CLASSIFIERS, kind, "classifier")
        )
    else:
        name, made = kind.__name__, kind
    if isabstract(made) or not all(hasattr(made, f) for f in ("partial_fit", "decision_function")):
        raise InputError(
            f"{name} needs partial_fit and decision_function; or, as a "
            "camit.classifiers.Classifier, _learn, _score and n_parameters."
        )
    taken = signature(made).parameters
    return name, partial(made, **{key: value for key, value in settings.items() if key in taken})


def _read_split(path: Path, period: Period, seed: int, comparison: Comparison) -> Features:
    """Read a features file, split it if it is not, and check it against the one before."""
    features = read_features(path).by(period)
    if not features.is_test.any():
        by = "its groups" if features.groups else "row, since it has no array 'group'"
        say(f"{path} has no test rows, so it is split by {by}.")
        features = replace(features, is_test=hold_out(features, seed, TEST_PER_CELL))
    rows = sorted(
        zip(features.label, features.year.tolist(), features.is_test.tolist(), strict=True)
    )
    digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
    if comparison.config.setdefault("rows", digest) != digest:
        raise InputError(f"{path} has other labels, years or splits than the first file.")
    return features


def _check_encoders_of_a_file(
    source: Path, encoders: Sequence[str], resolution: int | None, *, has_names: bool
) -> None:
    flag = argument("encoders", "--encoder")
    if has_names and len(encoders) != 1:
        raise InputError(f"Class names need the one encoder that made {source}. Give it as {flag}.")
    if resolution or (encoders and not has_names):
        raise InputError(
            f"{source} holds embeddings already. Drop {flag} and {argument('resolution')}."
        )


def _boxes(source: Path, encoders: list[str], period: Period, comparison: Comparison) -> list[Box]:
    """The labelled boxes, checked before any is embedded."""
    boxes = split_boxes(source)
    years, months = np.array([(box.year, month_of(box.date)) for box in boxes]).T
    is_test = [box.split == "test" for box in boxes]
    _check(source, period.number(years, months), is_test, period, comparison)
    with open_catalog(source) as catalog:
        for encoder in encoders:
            warn_if_split_changed(encoder, trained_under(encoder), catalog)
    comparison.config["pretrained_on_later_photos"] = list(filter(_has_seen_the_future, encoders))
    comparison.boxes = {box.id: box for box in boxes if box.split == "test"}
    return boxes


def _has_seen_the_future(encoder: str) -> bool:
    """All have but MoCo's: the paper's own checkpoints, and what `camit train` makes."""
    checkpoint = locate(next(iter(yearly_encoders(encoder).values()), encoder))
    trained_here = checkpoint.library == "timm" and training_record(checkpoint.folder)
    return not (checkpoint.library == "moco" or trained_here)


def _check(
    source: Path, periods: ArrayLike, is_test: ArrayLike, period: Period, comparison: Comparison
) -> None:
    """Refuse what cannot be evaluated, and record the size of each side."""
    distinct = np.unique(periods)
    if len(distinct) < 2:
        fix = f", or a shorter period as {argument('by')}" if period.unit != "month" else ""
        raise InputError(
            f"{source} has only the {period.unit} {period.name(distinct[0])}. "
            f"Ageing needs two or more{fix}."
        )
    tested = int(np.sum(is_test))
    comparison.config.update(train=np.size(is_test) - tested, test=tested)
    if tested in (0, np.size(is_test)):
        lacking = "training" if tested else "test"
        raise InputError(f"{source} has no {lacking} rows. A cell needs two groups to be split.")


def _with_names(
    kernel: KernelRidge, features: Features, listed: list[str], embedder: Embedder
) -> NamedKernelRidge:
    """A label's own name is used only once it is learned, unless it is listed too."""
    labels = np.unique(features.label).tolist()
    as_labelled = {name_key(label): label for label in labels}
    listed = [as_labelled.get(name_key(name), name) for name in listed]
    zero_shot = embed_names(list(dict.fromkeys([*labels, *listed])), embedder)
    zero_shot.check_width(features.embedding.shape[1])
    return NamedKernelRidge(kernel=kernel, zero_shot=zero_shot, listed=list(dict.fromkeys(listed)))


def _with_series(
    boxes: list[Box],
    name: str,
    series: Mapping[int, str],
    embedder: Callable[[str], Embedder],
    makers: Makers,
) -> dict[str, Ageing]:
    """Row i embeds everything with the latest encoder of year i, and fits a classifier afresh."""
    years = sorted({box.year for box in boxes})
    if min(series) > years[0]:
        raise InputError(f"The series {name} has no encoder for {years[0]}. Train that year too.")
    stages: dict[str, list[Tested]] = {kind: [] for kind in makers}
    seconds = dict.fromkeys(makers, 0.0)
    for year in years:
        fresh = {kind: make() for kind, make in makers.items()}
        # NCM forgets the earlier years, so they need no embedding.
        first = year if all(isinstance(one, NCM) for one in fresh.values()) else years[0]
        needed = [box for box in boxes if box.split == "test" or first <= box.year <= year]
        features = embed_boxes(needed, embedder(series[max(y for y in series if y <= year)]))
        for kind, classifier in fresh.items():
            began = time.perf_counter()
            for then in years[years.index(first) : years.index(year) + 1]:
                teach(classifier, features, then)
            stages[kind].append(examine(classifier, features.take(features.is_test), years))
            seconds[kind] += time.perf_counter() - began
    return {
        kind: summarise(stages[kind], features, years, YEAR, size_of(one), seconds[kind])
        for kind, one in fresh.items()
    }
