"""A model to deploy: it names and dates a car, says "new" for the rest, and learns by the year."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax

from .._shared.errors import InputError, argument
from .._shared.metrics.common import mean
from .._shared.state import load_state, save_state
from .._shared.vision.embedder import Embedder, batched
from .._shared.vision.images import ImageSource, UnreadableImage
from ..classifiers.dated import DatedKernelRidge
from ..dataset.features import DEFAULT_ENCODER, Features
from ..dataset.splitting import hold_out
from .features import load_features

NEW = "new"
MAX_PROBES = 1024
# Of held-out photos: the share that is wrongly called new, and the share inside the year range.
FALSE_NEW, YEAR_COVERAGE = 0.05, 0.8
_KIND, _VERSION = "camit model", 1


class Prediction(NamedTuple):
    """`closest` is the likeliest known model, which the confidence and the years refer to.

    `new_score` is the share of held-out photos of known models that look more familiar.
    """

    label: str
    confidence: float
    year: int
    year_from: int
    year_to: int
    new_score: float
    closest: str


class Model:
    """Its size is bounded by `budget` embeddings, and by 1,024 held-out ones that calibrate it."""

    def __init__(
        self,
        *,
        encoder: str | os.PathLike[str] | None = None,
        resolution: int | None = None,
        budget: int = DatedKernelRidge.budget,
        device: str = "auto",
        seed: int = 0,
    ) -> None:
        self.embedder = Embedder(encoder or DEFAULT_ENCODER, device=device, resolution=resolution)
        self.classifier = DatedKernelRidge(budget=budget, device=device, seed=seed)
        self.years: list[int] = []
        self._named_encoder = encoder is not None
        self._probes: list[np.ndarray] = []  # embeddings, labels and years

    def update(self, source: str | Path | Features) -> list[dict[str, Any]]:
        """Learn the years of a data set or features file that are new to the model.

        Returns each year's held-out accuracy before and after. The test split is what is held
        out; without one, a sixth of the groups.
        """
        if not isinstance(source, Features):
            if not Path(source).is_file():
                self._need_encoder()
            source = load_features(
                Path(source), self.embedder, need_split=False, without=self.years
            )
        if NEW in source.label:
            raise InputError(f"A class cannot be called {NEW!r}, the label of the rest. Rename it.")
        held = source.is_test if source.is_test.any() else hold_out(source, self.classifier.seed)
        if held.all() or not (held.any() or self._probes):
            raise InputError("There are too few photos to both learn and calibrate. Add more.")
        new = [source.embedding[held].astype("f4"), source.label[held], source.year[held]]
        probes = [np.concatenate(pair) for pair in zip(self._probes, new, strict=False)] or new
        before = self._right(probes) if self.years else np.full(len(probes[1]), np.nan)
        self.classifier.learn(source.embedding[~held], source.label[~held], source.year[~held])
        self.years, after = sorted({*self.years, *source.years}), self._right(probes)
        # Year by year in turn, so that every year keeps some.
        order = np.random.default_rng(self.classifier.seed).permutation(len(after))
        turn = np.zeros(len(order))
        for year in self.years:
            turn[order[probes[2][order] == year]] = np.arange(np.sum(probes[2] == year))
        self._probes = [column[np.argsort(turn, kind="stable")[:MAX_PROBES]] for column in probes]
        self._calibrate()
        return [
            {
                "year": year,
                "held_out": int(own.sum()),
                "before": mean(before[own]),
                "after": mean(after[own]),
            }
            for year in self.years
            for own in [probes[2] == year]
        ]

    def predict(self, images: Iterable[ImageSource]) -> Iterator[Prediction | UnreadableImage]:
        """An answer for each path or PIL image, in order, or why it has none."""
        self._need_encoder()
        for batch in batched(self.embedder.embed(images), 256):
            vectors = [result for result in batch if isinstance(result, np.ndarray)]
            answers = iter(self.predict_embeddings(np.stack(vectors)) if vectors else ())
            yield from (next(answers) if isinstance(x, np.ndarray) else x for x in batch)

    def predict_embeddings(self, X: np.ndarray) -> list[Prediction]:
        """An answer for each raw embedding (N, D)."""
        if not self.years:
            raise InputError("The model has learned nothing yet. Call update first.")
        scores, years, strangeness = self.classifier.read(X)
        confidence = softmax(self._sharpness * scores, axis=1).max(1)
        new = np.searchsorted(self._familiar, strangeness @ self._mix) / len(self._familiar)
        answers = []
        for best, p, year, score in zip(scores.argmax(1), confidence, years, new, strict=True):
            name, (_, _, first, last) = self.classifier.classes_[best], self.classifier.years_[best]
            span = max(first, round(year - self._reach)), min(last, round(year + self._reach))
            label = NEW if score > 1 - FALSE_NEW else name
            answers.append(Prediction(label, float(p), round(year), *span, float(score), name))
        return answers

    def save(self, path: str | Path) -> None:
        """Write the model to a versioned file that holds no code."""
        state = {
            "encoder": self.embedder.name if self._named_encoder else None,
            "fingerprint": self.embedder.fingerprint if self._named_encoder else None,
            "resolution": self.embedder.resolution,
            "settings": {"budget": self.classifier.budget, "seed": self.classifier.seed},
            "years": self.years,
            "probes": self._probes,
            "classifier": self.classifier.state_dict(),
        }
        save_state(Path(path), state, kind=_KIND, version=_VERSION)

    @classmethod
    def load(cls, path: str | Path, *, encoder: str | None = None, device: str = "auto") -> Self:
        """Read what `save` wrote. Name the `encoder` if its folder has moved."""
        state = load_state(Path(path), kind=_KIND, version=_VERSION)
        encoder = encoder or state["encoder"]
        model = cls(
            encoder=encoder, resolution=state["resolution"], device=device, **state["settings"]
        )
        if state["fingerprint"] and state["fingerprint"] != model.embedder.fingerprint:
            raise InputError(
                f"{path} was fitted with another encoder, {state['encoder']}. Use that."
            )
        model.years, model._probes = state["years"], state["probes"]
        model.classifier.load_state_dict(state["classifier"])
        model._calibrate()
        return model

    def _need_encoder(self) -> None:
        if self.years and not self._named_encoder:
            raise InputError(
                f"The model was fitted on a features file. Name its {argument('encoder')}."
            )
        self._named_encoder = True

    def _right(self, probes: list[np.ndarray]) -> np.ndarray:
        return self.classifier.predict(probes[0]) == probes[1]

    def _calibrate(self) -> None:
        """Set the confidence's scale, the bar for "new" and the year range from held-out photos."""
        classes = np.array(self.classifier.classes_)
        known = np.isin(self._probes[1], classes)
        if not known.any():
            raise InputError("No held-out photo is of a class that is learned. Split again.")
        X, labels, years = (column[known] for column in self._probes)
        scores, guessed, strangeness = self.classifier.read(X)
        truth = classes == labels[:, None]
        self._sharpness = max(
            np.geomspace(1, 20, 30), key=lambda s: log_softmax(s * scores, axis=1)[truth].mean()
        )
        self._mix = 1 / (strangeness.std(0) + 1e-6)
        self._familiar = np.sort(strangeness @ self._mix)
        # Rounding the range's ends adds half a year to each side.
        self._reach = max(0.0, float(np.quantile(np.abs(guessed - years), YEAR_COVERAGE)) - 0.5)
