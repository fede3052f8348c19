"""Folders for the open-set model: six kinds of each subject, drawn from stored embeddings."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
from common import data

from costa._shared.vision.embedder import Embedder
from costa.inputs.encoders import CLIP, SIGLIP
from costa.inputs.prompts import text_prototypes
from costa.inputs.vocabulary import Vocabulary
from shiftkit.maths import unit
from shiftkit.openset import UNLABELLED, Names, OpenSet
from shiftkit.openset.maths import softmax

LOOK_ALIKE, FAR = -1, -2
KINDS = ("clean", "tail", "absent", "small", "near", "far")
GIVEN = ("names", "checks", "examples", "both")
CHECKS = ("random", "least sure", "mistakes", "some classes")
MOST_CLASSES, MOST_PHOTOS, SMALL = 30, 900, 40
SIGLIP2, B16, B32 = "siglip2-base", "clip-vit-b-16", "clip-vit-b-32"


class Subject(NamedTuple):
    """A file of embeddings. Far unknowns come from another `topic`."""

    encoder: str
    file: str
    topic: str

    @property
    def fold(self):
        """A fit leaves out one fold. The two sets from camera traps share no photo, and no fold."""
        return "places" if self.file == "traps" else self.topic


def _of(encoder, folder="", **topics):
    return {
        name.replace("_", "-"): Subject(encoder, folder + name.replace("_", "-"), topic)
        for name, topic in topics.items()
    }


# No term of the model's first release was chosen on these.
ELEVEN = _of(SIGLIP2, "subjects/", clothing="things", objects="things", sports="places")
ELEVEN |= _of(SIGLIP2, "subjects/", aerial="places", landmarks="places", night_boxes="animals")
ELEVEN |= _of(SIGLIP2, "subjects/", pests="garden", butterflies="garden", produce="garden")
ELEVEN |= _of(SIGLIP2, "subjects/", flower_species="garden", tomato_diseases="garden")
FINE = _of(SIGLIP2, birds="animals", pets="animals", traps="animals")
FINE |= _of(SIGLIP2, cars="things", porsche="things")
BY_CLIP = {
    "CLIP birds": Subject(B16, "cub", "animals"),
    "CLIP pets": Subject(B16, "pets", "animals"),
    "CLIP cars": Subject(B32, "cars", "things"),
    "CLIP textures": Subject(B32, "dtd", "places"),
}
# The same photos under broader names, so that a class has several looks.
REGROUPED = _of(SIGLIP2, "regrouped/", bird_families="animals", kinds="animals", textures="places")
REGROUPED |= _of(SIGLIP2, "regrouped/", car_bodies="things", car_makes="things")
SUBJECTS = ELEVEN | FINE | REGROUPED | BY_CLIP
STRANGERS = [
    *(ELEVEN | FINE | BY_CLIP).values(),
    *(Subject(encoder, "flowers", "garden") for encoder in (SIGLIP2, B16, B32)),
    *(Subject(e, file, "places") for e in (SIGLIP2, B16) for file in ("scenes", "textures")),
    Subject(B32, "sun", "places"),
    Subject(B32, "pets", "animals"),
]
CATS = ("abyssinian", "bengal", "birman", "bombay", "british", "egyptian", "maine", "persian")
CATS += ("ragdoll", "russian", "siamese", "sphynx")
BODIES = ("sedan", "coupe", "convertible", "suv", "hatchback", "wagon", "minivan", "van")


class Images(NamedTuple):
    """Joined unit views, with their classes and events, and the text of the class names."""

    x: np.ndarray
    labels: np.ndarray
    events: np.ndarray
    text: np.ndarray | None


@cache
def embedder(encoder):
    return Embedder({SIGLIP2: SIGLIP, B16: CLIP}[encoder])


@cache
def scale_and_words(encoder):
    """ViT-B/32 is not at hand, so its everyday words are every fifth noun of LVIS."""
    if encoder == B32:
        return 100.0, unit(np.load(data() / B32 / "vocabulary.npz")["text"][::5].astype("f4"))
    return embedder(encoder).logit_scale, Vocabulary(embedder(encoder)).everyday().astype("f4")


@cache
def images(subject):
    if subject.file.startswith("regrouped/"):
        return _regrouped(subject.file.removeprefix("regrouped/"))
    file = dict(np.load(data() / subject.encoder / f"{subject.file}.npz"))
    x = np.hstack([unit(file[key].astype("f4")) for key in ("image", "appearance") if key in file])
    events = np.unique(file.get("group", np.arange(len(x))), return_inverse=True)[1]
    text = unit(file["text"].astype("f4")) if "text" in file else None
    return Images(x, file.get("label", np.zeros(len(x), int)), events, text)


def _regrouped(name):
    def renamed(file, rename):
        """The photos of a file, and the new name of each. An empty name leaves a photo out."""
        found = images(Subject(SIGLIP2, file, ""))
        names = np.load(data() / SIGLIP2 / f"{file}.npz")["class_names"]
        words = [rename(name.lower().replace("_", " ").split()) for name in names]
        return found.x, np.array(words)[found.labels]

    if name == "textures":
        files = sorted((data() / "unknown/textures").iterdir())
        x = images(Subject(SIGLIP2, "textures", "")).x
        words = np.array([f"{file.name.partition('_')[0]} texture" for file in files])
    elif name == "kinds":
        parts = [renamed("birds", lambda _: "bird"), renamed("cars", lambda _: "car")]
        parts = [(x[::12], words[::12]) for x, words in parts]
        parts += [renamed("pets", lambda words: "cat" if words[0] in CATS else "dog")]
        x, words = map(np.concatenate, zip(*parts, strict=True))
    elif name == "car-bodies":
        x, words = renamed("cars", lambda words: next((w for w in words if w in BODIES), ""))
    elif name == "car-makes":
        x, words = renamed("cars", lambda words: f"{words[0]} car")
    else:
        x, words = renamed("birds", lambda words: words[-1])
    names, labels = np.unique(words[words != ""], return_inverse=True)
    text = unit(text_prototypes(embedder(SIGLIP2), names.tolist()).astype("f4"))
    return Images(x[words != ""], labels, np.arange(len(labels)), text)


@dataclass(frozen=True)
class Folder:
    """Photos in a random order of events.

    Attributes:
        truth: For each photo its class, `LOOK_ALIKE` or `FAR`.
        labels: What the user says of each. The photos with no label are scored.
        views: The width of each encoder's part of `x`.
    """

    subject: Subject
    x: np.ndarray
    truth: np.ndarray
    events: np.ndarray
    labels: np.ndarray
    classes: int
    views: list[int]
    names: Names | None

    def model(self, weights=None):
        return OpenSet(self.classes, self.views, self.names, weights)

    def answers(self, weights=None):
        return self.model(weights).fit(self.x, self.labels, self.events)

    @property
    def scored(self):
        """The other frames of a checked event would be too easy."""
        return ~np.isin(self.events, self.events[self.labels != UNLABELLED])

    def checked(self, rows):
        """`FAR` is also the label of an unknown."""
        labels = self.labels.copy()
        labels[rows] = np.where(self.truth[rows] < 0, FAR, self.truth[rows])
        return replace(self, labels=labels)

    def take(self, rows):
        columns = ("x", "truth", "events", "labels")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def with_vague_names(self, amount):
        """Names that fit their photos less well, as "recycling" does: nearer to any other word."""
        text = unit(self.names.text + np.float32(amount) * self.names.words.mean(0))
        return replace(self, names=replace(self.names, text=text))

    def without_names(self):
        return replace(self, names=None)

    def first_view(self):
        return replace(self, x=self.x[:, : self.views[0]], views=self.views[:1])

    def without_words(self):
        """As stored embeddings are, if their encoder is not named."""
        return replace(self, names=replace(self.names, words=None))


def draw(
    subject,
    kind,
    seed=0,
    *,
    classes=MOST_CLASSES,
    share=0.25,
    shots=0,
    order=None,
    most=MOST_PHOTOS,
):
    """One of `KINDS`.

    Args:
        share: That of the unknowns.
        shots: The examples of each class.
        order: The classes to take, the listed ones first. By default they are drawn at random.
    """
    rng = np.random.default_rng([seed, crc32(f"{subject.encoder} {subject.file} {kind}".encode())])
    x, labels, events, text = images(subject)
    order = rng.permutation(len(text)) if order is None else order
    rank = np.full(len(text), len(text))
    rank[order] = np.arange(len(order))
    rank = rank[labels]
    present = min(len(order), classes)
    listed = present - max(1, round(share * present)) if kind == "near" else present
    # Whole events are drawn, in this order.
    turn = rng.random(events.max() + 1)[events]
    firsts = np.unique(events, return_index=True)[1]
    own = (firsts[rank[firsts] == c] for c in range(listed))
    shown = np.concatenate([rng.permutation(r)[: min(shots, max(1, len(r) // 2))] for r in own])
    kept = (rank < present) & ~np.isin(events, events[shown])
    if kind == "tail":
        kept &= rng.random(events.max() + 1)[events] < 1 / (rank + 1)
    elif kind == "absent":
        kept &= rank < max(1, round(present / 3))
    rows = np.flatnonzero(kept)
    most = round(most * (1 - share)) if kind == "far" else most
    rows = rows[np.argsort(turn[rows], kind="stable")][:most]
    if kind == "small":
        rows = rng.permutation(rows)[:SMALL]

    photos, truth = x[rows], np.where(rank[rows] < listed, rank[rows], LOOK_ALIKE)
    numbers = events[rows]
    if kind == "far":
        others = [s for s in STRANGERS if s.encoder == subject.encoder and s.topic != subject.topic]
        strangers = rng.permutation(images(others[rng.integers(len(others))]).x)
        strangers = strangers[: round(len(rows) * share / (1 - share))]
        photos, truth = np.vstack([photos, strangers]), np.r_[truth, np.full(len(strangers), FAR)]
        numbers = np.r_[numbers, len(x) + np.arange(len(strangers))]
    mixed = np.argsort(rng.random(numbers.max(initial=0) + 1)[numbers], kind="stable")
    scale, words = scale_and_words(subject.encoder)
    width = words.shape[1]
    return Folder(
        subject=subject,
        x=np.vstack([photos[mixed], x[shown]]),
        truth=np.r_[truth[mixed], rank[shown]],
        events=np.r_[numbers[mixed], events[shown]],
        labels=np.r_[np.full(len(mixed), UNLABELLED), rank[shown]],
        classes=listed,
        views=[width] if x.shape[1] == width else [width, x.shape[1] - width],
        names=Names(text[order[:listed]], scale, words),
    )


def with_checks(folder, how, count, rng):
    """The folder after a user has checked up to `count` photos, as users do."""
    logits = folder.names.logits(folder.names.cosines(folder.x))
    rows = rng.permutation(len(logits))
    if how == "least sure":
        rows = np.argsort(softmax(logits).max(1))
    elif how == "mistakes":
        rows = rows[logits.argmax(1)[rows] != folder.truth[rows]]
    elif how == "some classes":
        rows = rows[folder.truth[rows] < max(1, folder.classes // 3)]
    return folder.checked(rows[: min(count, len(logits) // 2)])


def varied(seed, given):
    """A folder to fit on. Half are of the six kinds, and the rest have other sizes and shares.

    Args:
        given: One of `GIVEN`: what the user tells the model.
    """
    rng = np.random.default_rng([seed, GIVEN.index(given)])
    subject = list(SUBJECTS.values())[seed % len(SUBJECTS)]
    kind = rng.choice([*KINDS, "near", "near", "far"])
    options = {"shots": rng.choice([1, 2, 4, 4, 10])} if given in ("examples", "both") else {}
    if is_unusual := rng.random() < 0.5:
        options["classes"] = rng.choice([1, 2, 3, 5, 30, 30, 100]) + (kind == "near")
        options["share"] = rng.choice([0.1, 0.25, 0.5] if kind == "near" else [0.1, 0.5, 0.9])
    folder = draw(subject, kind, 1000 + seed, **options)
    if is_unusual and rng.random() < 0.3:
        first = np.arange(len(folder.x)) < rng.choice([1, 5, 20, 64])
        folder = folder.take(first | (folder.labels != UNLABELLED))
    if rng.random() < 0.25:
        folder = folder.first_view()
    if given == "examples":
        return folder.without_names()
    if rng.random() < 0.2:
        folder = folder.with_vague_names(rng.uniform(0, 1))
    if subject.encoder != SIGLIP2 and rng.random() < 0.5:
        folder = folder.without_words()
    if given == "checks":
        how = rng.choice([*CHECKS, "random", "random"])
        folder = with_checks(folder, how, rng.choice([3, 10, 20, 40, 40, 100]), rng)
    return folder


def odd(seed, given):
    """A folder that the others say little of: only far unknowns, or a handful of photos."""
    rng = np.random.default_rng([seed, GIVEN.index(given), 1])
    subject = list(SUBJECTS.values())[seed % len(SUBJECTS)]
    shots = rng.choice([1, 4]) * (given == "examples")
    folder = draw(subject, "far", seed, classes=rng.choice([2, 5, 30]), share=0.5, shots=shots)
    is_chosen = (folder.truth == FAR) == (rng.random() < 0.5)
    is_chosen &= np.cumsum(is_chosen) <= rng.choice([1, 3, 10, 64])
    folder = folder.take(is_chosen | (folder.labels != UNLABELLED))
    if subject.encoder != SIGLIP2 and rng.random() < 0.5:
        folder = folder.without_words()
    return folder.without_names() if shots else folder


def siblings(seed, given):
    """A few classes of a large subject, whose look-alikes are their very nearest relatives."""
    rng = np.random.default_rng([seed, GIVEN.index(given), 2])
    large = [s for s in (FINE | BY_CLIP).values() if len(images(s).text) > 30]
    subject = large[seed % len(large)]
    text = images(subject).text
    listed = rng.permutation(len(text))[: rng.choice([1, 2, 5, 10])]
    cosines = text[listed] @ text.T
    cosines[:, listed] = -1
    unlisted = np.unique(cosines.argmax(1)[: rng.integers(1, len(listed) + 1)])
    shots = rng.choice([2, 4]) * (given == "examples")
    share = len(unlisted) / (len(listed) + len(unlisted))
    folder = draw(subject, "near", seed, order=np.r_[listed, unlisted], share=share, shots=shots)
    return folder.without_names() if shots else folder


def halves(seed):
    """A large folder of a large subject. Mostly, half of its classes are unlisted, as in papers."""
    large = [s for s in SUBJECTS.values() if len(images(s).text) > MOST_CLASSES]
    kind, classes = "near" if seed % 5 else "clean", 100 if seed // len(large) % 2 else 200
    return draw(large[seed % len(large)], kind, 2000 + seed, classes=classes, share=0.5, most=2000)


def generated(seed):
    """A folder by example of Gaussian classes, from noisy ones to nearly noiseless ones.

    The real sets have no classes as tight as drawings or products on a belt are. Without these
    folders, the weights would be a guess there.
    """
    rng = np.random.default_rng(seed)
    width, classes = rng.choice([32, 64, 256]), int(np.exp(rng.uniform(np.log(2), np.log(20))))
    listed, own, others = (unit(rng.normal(size=(classes, width))) for _ in range(3))
    overlap = rng.uniform(0, 0.7)
    common = rng.uniform(0.5, 3) * unit(rng.normal(size=(1, width)))
    others = others - rng.uniform(0, 0.7) * common
    meanings = np.vstack([listed, overlap * listed + (1 - overlap**2) ** 0.5 * own, others])
    noise = np.exp(rng.uniform(np.log(0.1), np.log(0.7))) / width**0.5

    shares = rng.dirichlet([2, 1, 1]) * (rng.random(3) < [0.9, 0.5, 0.7]) + 1e-9
    size = int(np.exp(rng.uniform(np.log(4), np.log(600))))
    shown = np.repeat(np.arange(classes), rng.choice([1, 2, 4, 10]))
    kind = np.r_[rng.choice(3, size, p=shares / shares.sum()), 0 * shown]
    member = np.r_[rng.integers(classes, size=size), shown]
    x = common + meanings[classes * kind + member] + rng.normal(0, noise, (len(kind), width))
    return Folder(
        subject=Subject("none", "generated", "generated"),
        x=unit(x).astype("f4"),
        truth=np.choose(kind, [member, LOOK_ALIKE, FAR]),
        events=np.arange(len(x)),
        labels=np.r_[np.full(size, UNLABELLED), shown],
        classes=classes,
        views=[width],
        names=None,
    )
