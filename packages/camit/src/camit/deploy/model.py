"""A model to deploy: it names and dates an object, says "new" for the rest, and stays current."""

import copy
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from .._shared.errors import InputError, argument
from .._shared.names import name_key, near_names
from .._shared.state import load_state, save_state
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import Crop, ImageSource, InMemory, UnreadableImage, find_images
from .._shared.vision.loader import batched
from ..ageing.features import read_features, with_keys
from ..classifiers.dated import DatedKernelRidge
from ..dataset.boxes import boxes, labelled
from ..dataset.features import Features, embed_boxes, embed_names
from ..dataset.settings import SIGLIP
from ..filter.detect import DetectSettings, find_objects, settings_for
from ..listing import Listing
from ..naming.names import NEW, how_to_merge
from ..naming.zero_shot import ZeroShot
from ..pipeline.labelling import Classes, class_list
from ..pipeline.opening import open_catalog
from .answers import Prediction, answer
from .learner import Learner, Suspect, YearScore
from .ledger import row_ids
from .monitor import Health, health
from .scoring import Score, score_answers

_KIND = "camit model"
_VERSION = 3
_AT_ONCE = 8192  # photos that are judged together

Images = ImageSource | bytes | Iterable[ImageSource | bytes]


class HarmfulUpdate(InputError):
    """An update was refused, and the model is as it was. `scores` are what it would have done."""

    def __init__(self, harm: str, scores: list[YearScore]) -> None:
        super().__init__(
            f"The update is refused, since {harm}. The model is unchanged. "
            f"Correct the labels, or give {argument('force')}."
        )
        self.scores = scores


class Model:
    """Kernel ridge regression on frozen embeddings, which can be updated at any time.

    It keeps `budget` embeddings, 1,024 more to check itself on, and 14 bytes for each photo.

    Args:
        encoder: A hub name or a folder. By default the data set's, which is SigLIP 2.
        resolution: The input's side in pixels, if not the encoder's own.
        budget: The most embeddings that the classifier keeps.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        seed: Chooses the embeddings that are kept, and the photos that calibrate the model.

    Attributes:
        years: The years of the photos that it has learned.
        detect: The data set's detection settings, which `find_objects` uses.
        suspects: The likely bad labels of the latest `update`, also of one that was refused.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=6, years=[2015], size=32))
        >>> model = camit.Model(encoder="facebook/dinov2-small")
        >>> model.update("ds")[0]["learned"], model.update("ds")
        (30, [])
        >>> (answer,) = model.predict("cars/photos/synthetic van/2015/0.png")
        >>> answer.closest, answer.year
        ('synthetic van', 2015)
        >>> model.save("model.npz")
        >>> camit.Model.load("model.npz").years
        [2015]
    """

    def __init__(
        self,
        *,
        encoder: str | os.PathLike[str] | None = None,
        resolution: int | None = None,
        budget: int = DatedKernelRidge.budget,
        device: str = "auto",
        seed: int = 0,
    ) -> None:
        self.embedder = Embedder(encoder or SIGLIP, device=device, resolution=resolution)
        self.years: list[int] = []
        self.detect = DetectSettings()
        self.suspects: list[Suspect] = []
        self._learner = Learner(DatedKernelRidge(budget=budget, device=device, seed=seed))
        self._knows_encoder = encoder is not None

    @property
    def classifier(self) -> DatedKernelRidge:
        return self._learner.classifier

    @property
    def classes(self) -> list[str]:
        """The classes that have photos, and then the classes that are known by name alone."""
        return self._learner.classes

    def update(
        self, source: str | Path | Features, *, classes: Classes = None, force: bool = False
    ) -> list[YearScore]:
        """Learn the labelled photos that are new to the model, and the labels that were corrected.

        Some new photos are first held out, to measure and calibrate the model, and then learned
        too. Those are the test split, or without one a sixth of the groups.

        Args:
            source: A data set's folder, or a features file. It need not hold the old photos.
            classes: Class names, or a file of them, in place of any earlier list. The model can
                then name those that have no photo yet. This needs a text-image encoder.
            force: Learn also what would clearly harm the model.

        Returns:
            Each year's accuracy before and after; nothing if there was nothing to learn.

        Raises:
            InputError: If many labels look random, or many earlier photos would be lost. The
                model is then as it was, and `suspects` has the likely bad labels.
        """
        features, detect = self._load(source)
        listed = class_list(classes)
        if NEW in features.label or NEW in (listed or ()):
            raise InputError(
                f"A class cannot be called {NEW!r}: the model says that of what it does not know. "
                "Run `camit rename`, or change the class list."
            )
        for name, near in near_names(features.label.tolist(), self.classifier.classes_).items():
            if near in features.label or name_key(near) == name_key(name):
                warnings.warn(how_to_merge(name, near), stacklevel=2)
        trial = copy.deepcopy(self._learner)
        if listed or trial.zero_shot:
            trial.zero_shot, trial.listed = self._embed_names(
                features, list(listed or trial.listed)
            )
        scores, self.suspects, harm = trial.update(features)
        if harm and not force:
            raise HarmfulUpdate(harm, scores)
        self._learner, self.detect = trial, detect
        self.years = sorted({*self.years, *features.year[features.label != ""].tolist()})
        return scores

    def score(self, source: str | Path | Features, *, model_labels: bool = False) -> Listing[Score]:
        """Measure the accuracy on the labelled photos that it has not learned. It learns nothing.

        Args:
            source: A data set's folder, or a features file.
            model_labels: Also count labels that a model gave and no rater has confirmed.

        Returns:
            The accuracy on all those photos, on each year and on each class.
        """
        self._learner.calibrated()
        features, _ = self._load(source)
        has_label = features.label != ""
        learned = has_label & self._learner.look_up(row_ids(with_keys(features).keys), features)[0]
        by_model = has_label & ~learned & features.by_model & (not model_labels)
        rows = features.take(has_label & ~learned & ~by_model)
        if not len(rows.label):
            fix = f"Give {argument('model_labels')}." if by_model.any() else "Name other photos."
            raise InputError(
                f"No photo is left to score: the model has learned {learned.sum():,}, "
                f"and a model labelled {by_model.sum():,}. {fix}"
            )
        left_out = {"learned": int(learned.sum()), "by_model": int(by_model.sum())}
        return score_answers(rows, self.predict_embeddings(rows.embedding), self.classes, left_out)

    def embed(self, images: Images) -> Iterator[np.ndarray | UnreadableImage]:
        """Embed photos for `predict_embeddings` and `health`.

        Args:
            images: As for `predict`.

        Returns:
            For each image, in order, its raw embedding (D,) or why it has none.
        """
        self._need_encoder()
        return self.embedder.embed(_each_image(images))

    def predict(
        self, images: Images, *, alone: bool = False
    ) -> Iterator[Prediction | UnreadableImage]:
        """Name and date photos.

        Args:
            images: A path, a folder, a PIL image or a file's bytes; or several of these.
            alone: Judge each photo by itself. Otherwise a photo is likelier to be new if the
                photos that look like it are unfamiliar too.

        Returns:
            For each image, in order, an answer or why it has none.
        """
        for batch in batched(self.embed(images), _AT_ONCE):
            vectors = [result for result in batch if isinstance(result, np.ndarray)]
            answers = iter(
                self.predict_embeddings(np.stack(vectors), alone=alone) if vectors else ()
            )
            for result in batch:
                yield next(answers) if isinstance(result, np.ndarray) else result

    def predict_embeddings(self, X: np.ndarray, *, alone: bool = False) -> list[Prediction]:
        """Name and date embeddings.

        Args:
            X: Raw embeddings by the model's encoder, (N, D).
            alone: As for `predict`.

        Returns:
            An answer for each.
        """
        parts = (X[start : start + _AT_ONCE] for start in range(0, len(X), _AT_ONCE))
        return [one for part in parts for one in answer(self._learner, part, alone=alone)]

    def health(self, X: np.ndarray, *, alone: bool = False) -> Health:
        """Tell without labels whether the model has aged.

        Args:
            X: Raw embeddings of recent photos, (N, D).
            alone: As for `predict`.

        Returns:
            Their share of new photos and their confidence, beside those of the held-out photos.
        """
        return health(self._learner.calibrated(), self.predict_embeddings(X, alone=alone))

    def package(self, path: str | Path) -> None:
        """Write one ONNX file, from pixels to class probabilities and the score for ``new``.

        It judges each photo alone, and needs neither camit nor PyTorch.

        Args:
            path: An ``.onnx`` file. Its metadata has the class names and the preprocessing.
        """
        from .onnx import write_onnx

        self._learner.calibrated()
        self._need_encoder()
        on_cpu = Embedder(self.embedder.name, device="cpu", resolution=self.embedder.resolution)
        encoder = on_cpu.exact_encoder
        if on_cpu.width != self.classifier.dimensions_:
            raise InputError(
                f"{on_cpu.name} did not make the model's features. Name the one that did."
            )
        preprocessing = {
            "input": "RGB bytes, N x size x size x 3",
            "size": encoder.size,
            "resize": encoder.framing(box=False),
            "resize_box": encoder.framing(box=self.embedder.whole_boxes),
            "filter": "bicubic",
        }
        about = {"classes": self.classes, "preprocessing": preprocessing, "years": self.years}
        learner = Learner(replace(self.classifier, device="cpu"))
        learner.load_state_dict(self._learner.state_dict())
        write_onnx(encoder, learner, about, Path(path))

    def find_objects(self, photos: str | Path | Iterable[str | Path]) -> list[Crop]:
        """Detect the objects in whole scenes, as the model's data set did.

        Args:
            photos: A path, a folder, or several paths.

        Returns:
            A crop for each object, which `predict` takes.
        """
        paths = [Path(os.fspath(path)) for path in _each_image(photos)]
        return find_objects(paths, self.detect, self.embedder.device)

    def save(self, path: str | Path) -> None:
        """Write the model to a versioned file that holds no code.

        Args:
            path: An ``.npz`` file. It is replaced only once the new one is whole.
        """
        state = {
            "encoder": self.embedder.name if self._knows_encoder else None,
            "fingerprint": self.embedder.fingerprint if self._knows_encoder else None,
            "resolution": self.embedder.resolution,
            "whole_boxes": self.embedder.whole_boxes,
            "settings": {"budget": self.classifier.budget, "seed": self.classifier.seed},
            "years": self.years,
            "detect": self.detect.model_dump(),
            **self._learner.state_dict(),
        }
        save_state(Path(path), state, kind=_KIND, version=_VERSION)

    @classmethod
    def load(cls, path: str | Path, *, encoder: str | None = None, device: str = "auto") -> Self:
        """Read what `save` wrote.

        Args:
            path: The model's file.
            encoder: Only if its folder has moved, or if the model was fitted on a features file.
            device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.

        Returns:
            The model, with the encoder that it was fitted with.
        """
        state = load_state(Path(path), kind=_KIND, version=_VERSION)
        model = cls(
            encoder=encoder or state["encoder"],
            resolution=state["resolution"],
            device=device,
            **state["settings"],
        )
        if state["fingerprint"] and state["fingerprint"] != model.embedder.fingerprint:
            raise InputError(
                f"{path} was fitted with another encoder, {state['encoder']}. Use that."
            )
        model.embedder.whole_boxes = state.get("whole_boxes", False)
        model.years, model.detect = state["years"], DetectSettings(**state.get("detect", {}))
        model._learner.load_state_dict(state)
        return model

    def _load(self, source: str | Path | Features) -> tuple[Features, DetectSettings]:
        """Return a data set's labelled boxes, and its detection settings.

        The boxes that raters have dropped are included with no label, so that they are unlearned.
        """
        if isinstance(source, Features):
            return source, self.detect
        if Path(source).is_file():
            return read_features(Path(source)), self.detect
        with open_catalog(source) as catalog:
            if not self._knows_encoder and not self.years:
                self.embedder = Embedder(
                    catalog.newest_encoder,
                    device=self.embedder.device,
                    resolution=self.embedder.resolution,
                )
            found = labelled(catalog)
            if self.years:
                found += [
                    box._replace(label="") for box in boxes(catalog, "boxes.dropped = 'review'")
                ]
            detect = settings_for(catalog.settings)
        self._need_encoder()
        # A later batch of photos with no settings of its own leaves the model's as they are.
        return embed_boxes(
            found, self.embedder
        ), self.detect if detect == DetectSettings() else detect

    def _embed_names(self, features: Features, listed: list[str]) -> tuple[ZeroShot, list[str]]:
        """Return the text embeddings of all classes, and the `listed` names with no photo."""
        if not self._knows_encoder:
            raise InputError(f"Class names need the {argument('encoder')} that made the features.")
        learned = list(dict.fromkeys([*self.classifier.classes_, *features.label.tolist()]))
        spelled = {name_key(name) for name in learned}
        unlearned = [name for name in listed if name_key(name) not in spelled]
        zero_shot = embed_names([*filter(None, learned), *unlearned], self.embedder)
        zero_shot.check_width(features.embedding.shape[1])
        return zero_shot, unlearned

    def _need_encoder(self) -> None:
        if self.years and not self._knows_encoder:
            raise InputError(
                f"The model was fitted on a features file. Name its {argument('encoder')}."
            )
        self._knows_encoder = True


def _each_image(images: Images) -> Iterable[Any]:
    if isinstance(images, str | os.PathLike) and Path(images).is_dir():
        return find_images(Path(images))[0]
    several = [images] if isinstance(images, str | bytes | os.PathLike | Image.Image) else images
    return (InMemory(image) if isinstance(image, bytes) else image for image in several)
