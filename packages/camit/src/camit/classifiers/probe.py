"""The linear probe: multinomial logistic regression on standardised embeddings.

It is the usual peer for frozen features. It is not incremental: it keeps every row and fits again.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from .base import Classifier

_MOST_STEPS = 300


@dataclass(kw_only=True)
class LinearProbe(Classifier):
    """The same objective as scikit-learn's ``StandardScaler`` and ``LogisticRegression``.

    Args:
        penalty: On half the squared weights, beside the summed loss: scikit-learn's 1/C.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Unused, since nothing is random.

    Examples:
        >>> model = LinearProbe().partial_fit([[1.0, 0.0], [0.0, 1.0]], ["911", "Macan"])
        >>> model.predict([[0.9, 0.2]]).tolist()
        ['911']
    """

    penalty: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows_: list[Tensor] = []
        self.labels_: list[Tensor] = []
        self.weights_ = torch.zeros(0, 0)  # (D + 1, C); the last row is the bias

    @torch.enable_grad()
    def _learn(self, x: Tensor, y: Tensor) -> None:
        self.rows_.append(x)
        self.labels_.append(y)
        x, y = torch.cat(self.rows_), torch.cat(self.labels_)
        self.mean_ = x.mean(0)
        spread = x.std(0, correction=0)
        self.scale_ = torch.where(spread > 0, spread, 1)
        x = x.sub_(self.mean_).div_(self.scale_)

        # From last year's weights, which are nearly right.
        rows, columns = self.weights_.shape
        growth = (0, len(self.classes_) - columns, 0, x.shape[1] + 1 - rows)
        weights = pad(self.weights_.to(x.device), growth).requires_grad_()
        optimiser = torch.optim.LBFGS(
            [weights],
            max_iter=_MOST_STEPS,
            tolerance_grad=1e-5,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            size = self.penalty * weights[:-1].square().sum() / (2 * len(x))
            total = cross_entropy(x @ weights[:-1] + weights[-1], y) + size
            total.backward()
            return total

        optimiser.step(loss)
        self.weights_ = weights.detach()

    def _score(self, x: Tensor) -> Tensor:
        return (x - self.mean_) / self.scale_ @ self.weights_[:-1] + self.weights_[-1]

    @property
    def n_parameters(self) -> int:
        return sum(rows.numel() for rows in self.rows_) + self.weights_.numel()
