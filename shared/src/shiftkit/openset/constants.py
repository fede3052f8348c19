"""The model's numbers: a few that are set by hand, and the weights that a script fits."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
# For each part of the model, the weight of each term. They are tensors while they are fitted.
Weights = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Settings:
    """Every number that is set by hand.

    Attributes:
        components: How many principal components are kept.
        shrinkage: The ridge on a covariance before it is inverted, in mean variances.
        whitening_rows: How many rows show what neighbours differ by. More only cost time.
        neighbours: How many nearest rows a row is averaged with.
        close: The whitened cosine at which a neighbour counts as much as the row itself.
        close_power: Below that, its weight falls as the cosine to this power.
        copy_whitened: Two frames are near copies above this whitened cosine,
        copy_raw: and above this plain one.
        scene_fit: A row that fits no name so well is an empty scene, if it has near copies
        scene_repeats: in so many frames of other events, which is more than a burst has.
        scene_unknown: Such a row is at least so likely to be unknown. Some hide a small animal.
        longest_event: A longer event is taken in parts, since its pairs grow with its square.
        name_softness: Scales the names' logits for the first guess, which teaches the rest.
        example_sharpness: Turns a whitened cosine to a class's examples into a first logit.
        example_unit: The whitened cosine to examples that counts as a fit of 1. A name's fit is in
            standard deviations of an image's cosines to everyday words.
        usual_best_word: The fit of the best everyday word, where no words are given.
        least_name_fit: Names that fit their examples worse, such as ``class 7``, reject nothing.
        clear_fit: The fit from which a frame is clear enough for its best name to count.
        best_fit: A better fit makes a row no more typical, so one name cannot set the standard.
        typical_softness: A row is e times less typical for so much less fit.
        most_under: Falling further than this under a class's best fit is no more suspect.
        over_decoys: The range, in the decoys' standard deviations, in which a fit matters.
        separation: The same for the mean fit of a folder.
        least_spread: A floor under the decoys' standard deviation, for a folder of one class.
        clarity: The range of the logarithm of the words' standard deviation, in logits, that the
            weights were fitted on. Other encoders are held to it.
        prior_rows: An average over the stream is shrunk as if so many neutral rows were added.
        known_prior: Rows that are added to the known before the share of unknowns is estimated: so
            many, and so many for each row, since the evidence errs alike on all rows of a folder.
        unknown_prior: The same for the unknowns.
        share_rounds: Rounds of expectation-maximisation for a share.
        class_rounds: The same for the class means.
        mean_prior: Added to a class sum's squared length, so that a mean of almost no rows fades.
        absent_rows: Added to each class's count, so that an absent class stays possible.
        chance: How much of a small folder's unevenness is put down to chance.
        many_classes: More classes than these make the probabilities no sharper.
        penalty: On the squared weights of the regression that corrects the names.
        correction_rounds: Its steps.
        kernel_sharpness: How fast a label's say on "unknown" falls with the whitened cosine.
        ridge: The noise that this kernel regression allows for.
        label_noise: The share of labels that may be wrong, so that one cannot discredit the model.
        most_labels: The most labelled rows in the kernel regression, which bounds its time.
    """

    components: int = 256
    shrinkage: float = 1.0
    whitening_rows: int = 1024
    neighbours: int = 6
    close: float = 0.65
    close_power: int = 3
    copy_whitened: float = 0.8
    copy_raw: float = 0.93
    scene_fit: float = 3.0
    scene_repeats: int = 5
    scene_unknown: float = 0.7
    longest_event: int = 128
    name_softness: float = 0.6
    example_sharpness: float = 25.0
    example_unit: float = 0.1
    usual_best_word: float = 3.5
    least_name_fit: float = 2.0
    clear_fit: float = 4.0
    best_fit: float = 10.0
    typical_softness: float = 3.0
    most_under: float = 2.5
    over_decoys: tuple[float, float] = (-1.0, 4.0)
    separation: tuple[float, float] = (0.2, 6.0)
    least_spread: float = 0.4
    clarity: tuple[float, float] = (0.3, 0.6)
    prior_rows: float = 10.0
    known_prior: tuple[float, float] = (3.0, 0.3)
    unknown_prior: tuple[float, float] = (1.0, 0.015)
    share_rounds: int = 12
    class_rounds: int = 5
    mean_prior: float = 0.05
    absent_rows: float = 0.5
    chance: float = 0.75
    many_classes: int = 50
    penalty: float = 0.03
    correction_rounds: int = 30
    kernel_sharpness: float = 3.0
    ridge: float = 0.1
    label_noise: float = 0.02
    most_labels: int = 2048


SETTINGS = Settings()


@cache
def fitted_weights() -> Weights:
    """What ``benchmarks/openset_fit.py`` wrote."""
    return json.loads(WEIGHTS_FILE.read_text("utf-8"))
