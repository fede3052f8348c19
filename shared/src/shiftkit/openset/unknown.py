"""The probability that a row is of no class: likelihood ratios, shares and Bayes' rule.

Far unknowns are told from near rows first, and look-alikes from the known among the near. So far
unknowns cannot raise the share of look-alikes, which would make known rows suspect.

Arrays may have leading axes, so that the fitting script can run many folders at once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .constants import SETTINGS, Weights, fitted_weights
from .evidence import Terms, name_terms
from .maths import weighted_sum
from .names import Names


def log_ratio(kind: str, terms: Mapping[str, Terms], weights: Weights) -> Any:
    """The log likelihood ratio (N,) of a ``far`` unknown or a ``look-alike``.

    Args:
        terms: By their source: ``names``, ``examples`` or both.
    """
    ratio = 0
    for source, own in terms.items():
        found = weighted_sum(own, weights[f"{source}: {kind}"])
        ratio = ratio + found * (weights["both"][source] if len(terms) > 1 else 1)
    return ratio


def estimate_share(ratio: Any, counted: Any, prior: tuple[Any, Any], xp: Any = np) -> Any:
    """The share of the `counted` rows (N,) that are of the kind which a log `ratio` speaks for.

    This is the expectation-maximisation of Saerens, Latinne and Decaestecker (2002), with `prior`
    rows added to the other kind and to this one.

    >>> estimate_share(np.array([-20.0] * 3 + [20.0]), np.ones(4), (0.5, 0.5)).round(2).item()
    0.3
    """
    odds, rows = xp.exp(ratio.clip(-30, 30)), counted.sum(-1)[..., None]
    share = prior[1] / sum(prior)
    for _ in range(SETTINGS.share_rounds):
        p = share * odds / (share * odds + 1 - share)
        share = ((counted * p).sum(-1)[..., None] + prior[1]) / (rows + sum(prior))
    return share


def posterior(ratio: Any, counted: Any, xp: Any = np) -> Any:
    """The probability (N,) of a kind of unknown, by Bayes' rule at its estimated share."""
    rows = counted.sum(-1)[..., None]
    known, unknown = (a + b * rows for a, b in (SETTINGS.known_prior, SETTINGS.unknown_prior))
    share = estimate_share(ratio, counted, (known, unknown), xp)
    odds = xp.exp(ratio.clip(-30, 30)) * share / (1 - share)
    return odds / (1 + odds)


def far_log_odds_of(fit: Any, deviation: Any, scale: float, xp: Any = np) -> Any:
    """The log odds (N,) of a far unknown, for rows that are each judged alone."""
    terms, weights = name_terms(fit, deviation, scale, xp), fitted_weights()["names: far"]
    prior = float(np.log(SETTINGS.unknown_prior[0] / SETTINGS.known_prior[0]))
    return prior + sum(weights[name] * term for name, term in terms.items())


def far_log_odds(x: np.ndarray, names: Names) -> np.ndarray:
    """The same from unit vectors (N, D)."""
    return far_log_odds_of(names.fits(x), names.against_words(x)[:, 1], names.scale)
