"""Which class a known row is of: the names and labels, corrected by what the rows teach.

This is a linear discriminant, learned by expectation-maximisation. Each round adds four logits:
`_from_user`, `_from_counts`, `_from_means` and `_from_neighbours`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..maths import unit
from .constants import SETTINGS, Weights
from .maths import TINY, cosine_to_means, softmax
from .space import Neighbours, class_whitener


class Clues(NamedTuple):
    """What is known of some rows before the discriminant is learned.

    Attributes:
        points: Principal components, (N, K).
        names: The names' logits, (N, C); zero without names.
        trust: From 0 to 1, how far the labels bear the names out; 0 without names.
        regression: What the labelled rows nearby add to the names, (N, C).
        guess: First class probabilities, (N, C).
        labels: One-hot for a row that is labelled with a class, and else zero, (N, C).
        neighbours: Among all rows, of which these are the last.
    """

    points: np.ndarray
    names: np.ndarray
    trust: float
    regression: np.ndarray
    guess: np.ndarray
    labels: np.ndarray
    neighbours: Neighbours


class Discriminant(NamedTuple):
    """What was learned from the rows so far.

    Attributes:
        whitener: Damps the variation within classes, (K, K).
        members: Each row's weight in each class, (N, C).
        sums: Each class's weighted sum of whitened unit rows, (C, K).
        bias: Added to each class's logit, (C,).
        evenness: From 0 to 1, how equally common the classes look.
    """

    whitener: np.ndarray
    members: Any
    sums: Any
    bias: Any
    evenness: float


def class_weights(weights: Weights, trust: float) -> dict[str, Any]:
    """The weights for classes by name, moved toward those by example as `trust` falls."""
    by_name = weights["classes by name"]
    by_example = {**by_name, **weights["classes by example"]}
    return {k: w**trust * by_example[k] ** (1 - trust) for k, w in by_name.items()}


def class_logits(
    clues: Clues,
    known: np.ndarray,
    w: Mapping[str, Any],
    earlier: Discriminant | None = None,
    xp: Any = np,
) -> tuple[Any, Discriminant]:
    """Return the rows' logits (N, C), and the discriminant with these rows added.

    Args:
        known: The probability (N,) that each row is of a listed class.
        w: From `class_weights`.
        earlier: What earlier rows taught. Its whitening and biases are then left as they are.
    """
    free = xp.asarray(known * (1 - clues.labels.sum(1)))[:, None]
    given = xp.asarray(clues.labels)
    members = free * xp.asarray(clues.guess) + given
    learned = earlier or _first_impression(clues, _constant(members))
    whitener, bias = learned.whitener, learned.bias
    is_even = learned.evenness ** w["evenness power"]
    earlier_counts, earlier_sums = (earlier.members.sum(0), earlier.sums) if earlier else (0, 0)

    for turn in range(SETTINGS.class_rounds):
        if turn == SETTINGS.class_rounds // 2 and not earlier:
            whitener = class_whitener(clues.points, _constant(members))
        if turn in (0, SETTINGS.class_rounds // 2):
            points = xp.asarray(unit(clues.points @ whitener))
        counts = members.sum(0) + earlier_counts
        others = (counts - members).clip(min=0)
        if not earlier:
            bias = bias + is_even * _evening_out(counts, w, xp)
        sums = members.T @ points + earlier_sums
        logits = (
            _from_user(clues, w, xp)
            + bias
            + (1 - is_even) * _from_counts(others, w, xp)
            + _from_means(points, members, sums, others, learned.evenness, w, xp)
            + _from_neighbours(clues.neighbours, members, earlier, w, xp)
        )
        members = free * softmax(logits, xp) + given

    everyone = np.vstack([earlier.members, members]) if earlier else members
    sums = members.T @ points + earlier_sums
    return logits, learned._replace(whitener=whitener, members=everyone, sums=sums, bias=bias)


def sharpness_terms(classes: int, separation: float) -> dict[str, float]:
    """What the logarithm of the factor depends on that turns the logits into honest probabilities.

    Rows that teach each other also confirm each other's mistakes. They do so most among few
    classes, and where the names do not separate them.
    """
    classes = min(classes, SETTINGS.many_classes)
    return {"constant": 1.0, "classes": np.log(classes), "separation": min(separation, 1)}


def _from_user(clues: Clues, w: Mapping[str, Any], xp: Any) -> Any:
    """The names, and the labels nearby."""
    return w["names"] * xp.asarray(clues.names) + w["regression"] * xp.asarray(clues.regression)


def _evening_out(counts: Any, w: Mapping[str, Any], xp: Any) -> Any:
    """Some names attract every image. A step of Sinkhorn's scaling pushes the counts together."""
    return -w["evening out"] * xp.log(counts + w["chance count"])


def _from_counts(others: Any, w: Mapping[str, Any], xp: Any) -> Any:
    """Where the classes are not equally common, a common one is the likelier."""
    return w["class share"] * xp.log(others + SETTINGS.absent_rows)


def _from_means(
    points: Any,
    members: Any,
    sums: Any,
    others: Any,
    evenness: float,
    w: Mapping[str, Any],
    xp: Any,
) -> Any:
    """The likeness to each class's other rows. It counts for less where rows have few classmates.

    It also counts for less in an uneven folder, where a common class would swallow a rare one.
    """
    cosines, squares = cosine_to_means(points, members, sums, SETTINGS.mean_prior, xp)
    tightness = squares / xp.sqrt(squares + SETTINGS.mean_prior) / (others + 1)
    classmates = (members * others).sum() / (members.sum() + TINY)
    weight = w["means"] * classmates / (classmates + w["half trust"])
    return weight * evenness ** w["caution"] * (cosines - w["tightness"] * tightness)


def _from_neighbours(
    neighbours: Neighbours,
    members: Any,
    earlier: Discriminant | None,
    w: Mapping[str, Any],
    xp: Any,
) -> Any:
    """The votes of each row's nearest others."""
    everyone = np.vstack([earlier.members, members]) if earlier else members
    weights = xp.asarray(neighbours.weights / neighbours.support[:, None])
    return w["votes"] * (weights[:, None] @ everyone[neighbours.index])[:, 0]


def _first_impression(clues: Clues, members: np.ndarray) -> Discriminant:
    """A discriminant that holds only what the first guess gives: a whitening, and the evenness."""
    counts = members[clues.labels.sum(1) == 0].sum(0) + TINY
    shares = counts / counts.sum()
    perplexity = np.exp(-shares @ np.log(shares))
    # N draws from C equally common classes have a perplexity of only about C / (1 + C / 2N).
    certainty = np.square(clues.guess).sum(1).mean()
    evenness = perplexity * (1 / len(counts) + SETTINGS.chance * certainty / (counts.sum() + 1))
    whitener = class_whitener(clues.points, members)
    return Discriminant(whitener, members, 0, 0, min(float(evenness), 1))


def _constant(values: Any) -> np.ndarray:
    """The values as a NumPy array, so that no gradient flows through them."""
    return values if isinstance(values, np.ndarray) else values.detach().numpy()
