"""camit's classifiers as their formulas read, to test and time ours against."""

import torch
from torch.nn.functional import normalize, one_hot


def ncm(x, y, queries):
    means = torch.stack([x[y == c].mean(0) for c in y.unique()])
    return normalize(queries) @ normalize(means).T


def fecam(x, y, queries):
    x, queries, scores, eye = normalize(x), normalize(queries), [], torch.eye(x.shape[1])
    for c in y.unique():
        covariance = x[y == c].T.cov(correction=0)
        shrunk = covariance + covariance.diag().mean() * eye if (y == c).sum() > 1 else eye
        correlation = shrunk / torch.outer(shrunk.diag(), shrunk.diag()).sqrt()
        apart = queries - x[y == c].mean(0)
        scores.append(-((apart @ torch.linalg.pinv(correlation)) * apart).sum(1))
    return torch.stack(scores, 1)


def randumb(phi, y, queries):
    """On random features."""
    n, width = phi.shape
    covariance = phi.T.cov(correction=0)
    t, a = covariance.trace() / width, covariance.square().mean()
    rho = min(1, (a + t**2) / ((n + 1) * (a - t**2 / width)))
    precision = torch.linalg.inv((1 - rho) * covariance + rho * t * torch.eye(width))
    means, left = torch.stack([phi[y == c].mean(0) for c in y.unique()]), queries @ precision
    own = ((means @ precision) * means).sum(1)
    return -((left * queries).sum(1, keepdim=True) - 2 * left @ means.T + own)


def ranpac(h, y, queries, ridge=None, order=None):
    """On random features. Without `ridge`, all 17 are tried on the first 80% of `order`."""
    targets, eye = one_hot(y).to(h.dtype), torch.eye(h.shape[1])
    if ridge is None:
        fit, held = order.tensor_split([-(-4 * len(y) // 5)])
        gram, sums = h[fit].T @ h[fit], h[fit].T @ targets[fit]

        def error(ridge):
            weights = torch.linalg.solve_ex(gram + ridge * eye, sums)[0]
            return (h[held] @ weights - targets[held]).square().sum().nan_to_num(torch.inf)

        ridge = min((10.0**k for k in range(-8, 9)), key=error)
    return queries @ torch.linalg.solve(h.T @ h + ridge * eye, h.T @ targets)
