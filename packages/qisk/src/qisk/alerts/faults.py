"""The tests behind the watch on features. Shapes: n rows, d features."""

import math
from collections.abc import Iterator

import numpy as np

from ..core.compiled import compiled

KINDS = ("vanished", "stuck", "shift", "scale", "flipped")
VANISHED, STUCK, SHIFT, SCALE, FLIPPED = range(len(KINDS))
WINDOW = 50  # rows; a large change shows in one window
TESTED = 200  # a small one shows in four
QUANTILES = 31  # of the reference, by which ranks are told
# Each row gives three numbers for each feature: its rank less one half, the size of that, and
# whether it is missing. A mean of one of them must move by Z standard errors, and by this much.
RANK, SPREAD, GAP = range(3)
MIN_CHANGE = np.array([0.12, 0.07, 0.3])
Z = 6.0
USUAL_SPREAD = 0.25  # that of a uniform rank; a missing value gets it
# A sudden step this large in this share of a window is a shift, however slowly a feature moves.
STEP_SIGMAS = 3.0
STEP_SHARE = 0.7
# A run of equal or missing values must be this unlikely, and this many times the longest so far.
RUN_CHANCE = 1e-10
RUN_FACTOR = 3
MIN_RUN = 30
# A feature wanders if this many successive rows are worth one independent draw, as with a month, a
# serial number or bookings by groups. Its level and its runs of one value then say nothing.
WANDERING_ROWS = 1.5
WANDERING_REFERENCES = 10  # it counts as such until so many have shown otherwise
# If so many wander, and such a share, rows come in groups, and any feature may have a run.
GROUPED_FEATURES = 3
GROUPED_SHARE = 0.1
REPEATING_SHARE = 0.2  # of rows that equal the one before
# A feature's link with the label must have been this sure, and then this surely the other way.
LINK_T = 4.0
FLIP_T = -3.0
LINK_KEEP = 0.9  # of the sums behind that link, from one epoch to the next


@compiled()
def _fill_ranks(rows: np.ndarray, quantiles: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        for i in range(len(rows)):
            x = rows[i, j]
            balance = 0
            for k in range(QUANTILES):
                balance += (x > quantiles[j, k]) - (x < quantiles[j, k])
            is_there = math.isfinite(x)
            out[j, RANK, i] = balance / (2 * QUANTILES) if is_there else 0.0
            out[j, SPREAD, i] = abs(out[j, RANK, i]) if is_there else USUAL_SPREAD
            out[j, GAP, i] = not is_there


def describe(rows: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return RANK, SPREAD and GAP (d, 3, n) of rows (n, d). Equal values share the middle rank."""
    out = np.empty((len(quantiles), 3, len(rows)))
    _fill_ranks(np.ascontiguousarray(rows), quantiles, out)
    return out


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...n,...n->...", a, b)


def _rows_per_draw(centred: np.ndarray) -> np.ndarray:
    """Return how many successive rows are worth one independent draw, under an AR(1) model."""
    covariance = _dot(centred[..., 1:], centred[..., :-1])
    correlation = np.maximum(covariance / (_dot(centred, centred) + 1e-12), 0)
    return (1 + correlation) / (1 - correlation)


def _standard_errors(centred: np.ndarray) -> np.ndarray:
    """Return the error (..., 2) of a later window's mean, for WINDOW rows and for TESTED rows.

    Each is the larger of what an AR(1) model gives, and of what the series' own windows show.
    """
    n = centred.shape[-1]
    variance, per_draw = _dot(centred, centred) / n, _rows_per_draw(centred)
    sums = np.zeros((*centred.shape[:-1], n + 1))
    np.cumsum(centred, -1, out=sums[..., 1:])
    errors = []
    for size in (WINDOW, TESTED):
        windows = sums[..., size:] - sums[..., :-size]
        observed = _dot(windows, windows) / (size**2 * windows.shape[-1])
        modelled = variance * np.minimum(per_draw, size) / size
        errors.append(np.sqrt(np.maximum(modelled, observed) * (1 + size / n)))
    return np.stack(errors, -1)


def _continues(rows: np.ndarray) -> np.ndarray:
    """Return whether each row after the first prolongs a run (2, n − 1, d): VANISHED, STUCK."""
    return np.array([~np.isfinite(rows[1:]), rows[1:] == rows[:-1]])


def _run_limits(reference: np.ndarray) -> np.ndarray:
    """Return the lengths (d, 2) from which a run of missing or of equal values is a fault."""
    continues = _continues(reference)
    places = np.arange(1, len(reference), dtype=np.int16)[:, None]
    longest = (places - np.maximum.accumulate(places * ~continues, axis=1)).max(1)
    count = continues.sum(1)
    rate = (count + 3 * np.sqrt(count) + 3) / len(reference)  # a generous upper bound
    unlikely = np.log(RUN_CHANCE) / np.log(np.where(rate < 1, rate, 0.5))
    limits = np.maximum(np.maximum(MIN_RUN, RUN_FACTOR * longest), unlikely)
    return np.where(rate < 1, limits, np.inf).T


def find_limits(
    reference: np.ndarray, quantiles: np.ndarray, steps: np.ndarray, wandering: np.ndarray
) -> list[np.ndarray]:
    """Return the features' means (d, 3), how far those may move (d, 3, 2), run limits and steps.

    `wandering` (d, 2) counts down from when a feature's values, and its gaps, last wandered.
    """
    series = describe(reference, quantiles)
    means = series.mean(2)
    series -= means[..., None]
    allowed = np.maximum(Z * _standard_errors(series), MIN_CHANGE[:, None])
    wandering -= 1
    wandering[_rows_per_draw(series[:, [RANK, GAP]]) > WANDERING_ROWS] = WANDERING_REFERENCES
    if (wandering[:, 0] > 0).sum() > max(GROUPED_FEATURES, GROUPED_SHARE * len(wandering)):
        wandering[:, 0] = wandering[:, 0].clip(1)
    wanders = wandering > 0
    allowed[wanders[:, 0], :GAP] = allowed[wanders[:, 1], GAP] = np.inf
    # A measurement that moves slowly can still stick or jump. A calendar or a counter always does.
    with np.errstate(all="ignore"):
        changes = np.diff(reference, axis=0)
    is_counter = wanders[:, 0] & (
        (changes >= 0).all(0) | ((changes == 0).mean(0) > REPEATING_SHARE)
    )
    run_limits = _run_limits(reference)
    run_limits[is_counter | np.isnan(changes).all(0), STUCK] = np.inf  # or it has yet to start
    return [means, allowed, run_limits, np.where(is_counter, np.inf, steps)]


def _stepped(tested: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return which features jumped, so that most of the last window is a step from earlier rows."""
    with np.errstate(all="ignore"):
        change = tested[-WINDOW:] - tested[-3 * WINDOW : -2 * WINDOW]
        stepped = (
            np.maximum((change > steps).sum(0), (change < -steps).sum(0)) > STEP_SHARE * WINDOW
        )
        for j in np.flatnonzero(stepped):  # a steady climb is no jump
            column = tested[-3 * WINDOW :, j]
            stepped[j] = (np.abs(np.diff(column[np.isfinite(column)])) > steps[j]).any()
    return stepped


def find_faults(
    tested: np.ndarray,
    windows: np.ndarray,
    quantiles: np.ndarray,
    means: np.ndarray,
    allowed: np.ndarray,
    run_limits: np.ndarray,
    steps: np.ndarray,
) -> Iterator[tuple[int, int]]:
    """Yield each faulty feature and its kind of fault. The last window's means join `windows`."""
    latest = describe(tested[-WINDOW:], quantiles).sum(2) / WINDOW - means
    windows[..., :-1] = windows[..., 1:]
    windows[..., -1] = latest
    moved = np.abs(latest) > allowed[..., 0]
    moved |= np.abs(windows.sum(2)) > windows.shape[2] * allowed[..., 1]
    continues = _continues(tested)[:, ::-1]
    runs = np.where(continues.all(1), continues.shape[1], continues.argmin(1)).T
    is_too_long = runs >= run_limits
    is_still = (runs[:, STUCK] >= MIN_RUN) & np.isfinite(run_limits[:, STUCK])
    stepped = _stepped(tested, steps)
    for j in np.flatnonzero(moved.any(1) | is_too_long.any(1) | stepped).tolist():
        if is_too_long[j, VANISHED] or (moved[j, GAP] and latest[j, GAP] > 0):
            yield j, VANISHED
        elif is_too_long[j, STUCK] or (moved[j, :GAP].any() and is_still[j]):
            yield j, STUCK
        elif moved[j, GAP]:
            continue  # a feature that was mostly missing has come, and its ranks say nothing yet
        elif moved[j, RANK] or stepped[j] or abs(latest[j, RANK]) > abs(latest[j, SPREAD]):
            yield j, SHIFT  # a shift pushes ranks outward too, and may show in the spread first
        else:
            yield j, SCALE


def find_flips(
    ranks: np.ndarray, y: np.ndarray, by_class: np.ndarray, link: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Return which features of an epoch's `ranks` (d, n) now point to the opposite labels.

    A row's agreement is its rank times its class's usual rank, which `by_class` (d, K) holds.
    `link` and `last` (d, 2) hold the sums of agreements and of their squares: of earlier epochs,
    and of the one before this. All three are updated.
    """
    centred = ranks - ranks.mean(1, keepdims=True)
    agreement = centred * by_class[:, y]
    total = agreement.sum(1)
    per_draw = np.minimum(_rows_per_draw(agreement - total[:, None] / len(y)), len(y))
    square = _dot(agreement, agreement) * per_draw
    alone = total / np.sqrt(square + 1e-12)
    pooled = (total + last[:, 0]) / np.sqrt(square + last[:, 1] + 1e-12)
    was_linked = link[:, 0] > LINK_T * np.sqrt(link[:, 1])

    link[:] = link * (LINK_KEEP, LINK_KEEP**2) + last
    last[:, 0], last[:, 1] = total, square
    members = y[:, None] == np.arange(by_class.shape[1])
    by_class += (1 - LINK_KEEP) * (centred @ members / np.maximum(members.sum(0), 1) - by_class)
    return was_linked & (np.minimum(alone, pooled) < FLIP_T)
