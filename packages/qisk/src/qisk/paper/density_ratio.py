"""DRO-Lite: how much each older row should count now.

Each estimator gives p_new(x)/p_old(x) at the older rows. The paper specifies the discriminator and
only names the other two.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

MAX_LOG_RATIO = 30  # keeps exp finite; `stabilise` clips far below it


def discriminator_ratio(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The odds D/(1 − D) of a logistic model that tells new rows from old, times n_old/n_new.

    Args:
        old: The older rows (n, d).
        new: The latest rows (m, d).

    Returns:
        A weight (n,) for each older row, which is higher where the latest rows are dense.

    >>> old = np.linspace(-2, 2, 50)[:, None]
    >>> weights = discriminator_ratio(old, old + 1)
    >>> bool(weights[0] < 1 < weights[-1])
    True
    """
    is_new = np.arange(len(old) + len(new)) >= len(old)
    model = LogisticRegression(max_iter=1000).fit(np.vstack([old, new]), is_new)
    return (
        np.exp(model.decision_function(old).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
        * len(old)
        / len(new)
    )


def mean_matching_ratio(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Kernel mean matching (Huang et al., 2006): weights that move the old mean onto the new.

    A small ridge toward 1 keeps the weights from piling up on a few rows.

    Args:
        old: The older rows (n, d).
        new: The latest rows (m, d).

    Returns:
        A weight (n,) for each older row, which is higher where the latest rows are dense.

    >>> old = np.linspace(-2, 2, 50)[:, None]
    >>> weights = mean_matching_ratio(old, old + 1)
    >>> bool(weights[0] < 1 < weights[-1])
    True
    """
    distances = cdist(old, np.vstack([old, new]), "sqeuclidean")
    if not distances.any():
        return np.ones(len(old))
    kernel = np.exp(-distances / np.median(distances[distances > 0]))
    within = kernel[:, : len(old)]
    pull = len(old) * kernel[:, len(old) :].mean(1)
    ridge = 0.5 * np.sqrt(len(old))

    def cost(w: np.ndarray) -> tuple[float, np.ndarray]:
        pushed = within @ w
        value = w @ (pushed / 2 - pull) + ridge / 2 * np.sum((w - 1) ** 2)
        return value, pushed - pull + ridge * (w - 1)

    bounds = [(0, 1000)] * len(old)
    return minimize(cost, np.ones(len(old)), jac=True, method="L-BFGS-B", bounds=bounds).x


def residual_ratio(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The ratio of Gaussian densities of each row's residual from the two samples' means.

    Args:
        old: The older rows (n, d).
        new: The latest rows (m, d).

    Returns:
        A weight (n,) for each older row, which is higher where the latest rows are dense.

    >>> old = np.linspace(-2, 2, 50)[:, None]
    >>> weights = residual_ratio(old, old + 1)
    >>> bool(weights[0] < 1 < weights[-1])
    True
    """
    jitter = 1e-3 * np.vstack([old, new]).var(0).mean() + 1e-12

    def log_density(sample: np.ndarray) -> np.ndarray:
        covariance = np.atleast_2d(np.cov(sample.T, bias=True)) + jitter * np.eye(old.shape[1])
        residual = old - sample.mean(0)
        distance = np.sum(residual * np.linalg.solve(covariance, residual.T).T, axis=1)
        return -(distance + np.linalg.slogdet(covariance)[1]) / 2

    return np.exp((log_density(new) - log_density(old)).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))


def stabilise(ratio: np.ndarray) -> np.ndarray:
    """Equation 5: scale the mean down to 1.5 if it is above, then clip to [0.1, 10].

    >>> stabilise(np.array([0.0, 3.0, 6.0]))
    array([0.1, 1.5, 3. ])
    """
    return np.clip(ratio / max(1.0, ratio.mean() / 1.5), 0.1, 10.0)


def importance_weights(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The median of the three estimates, so that no one can run away, stabilised.

    Args:
        old: The older rows (n, d).
        new: The latest rows (m, d).

    Returns:
        A weight (n,) for each older row, which is higher where the latest rows are dense.

    >>> old = np.linspace(-2, 2, 50)[:, None]
    >>> weights = importance_weights(old, old + 1)
    >>> bool(weights[0] < 1 < weights[-1])
    True
    """
    estimators = (discriminator_ratio, mean_matching_ratio, residual_ratio)
    return stabilise(np.median([estimate(old, new) for estimate in estimators], axis=0))
