"""Nearest class mean, from the latest year alone (NCM) or from all years so far (NCM-TI).

The appendix normalises features before averaging them. This follows the authors' code, which made
the published figures: it averages raw features and normalises the mean.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .base import Classifier, add_by_class


@dataclass(kw_only=True)
class NCMTI(Classifier):
    """The class whose mean over all years has the highest cosine.

    Args:
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Unused, since nothing is random.

    Examples:
        >>> model = NCMTI().partial_fit([[1.0, 0.0], [0.0, 1.0]], ["911", "Macan"])
        >>> model.predict([[0.9, 0.2]]).tolist()
        ['911']
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sums_: Tensor | None = None

    def _learn(self, x: Tensor, y: Tensor) -> None:
        self.sums_ = add_by_class(self.sums_, x, y, len(self.classes_))

    def _score(self, x: Tensor) -> Tensor:
        assert self.sums_ is not None
        cosine = normalize(x) @ normalize(self.sums_).float().T
        return torch.where(self.sums_.any(1), cosine, -torch.inf)

    @property
    def n_parameters(self) -> int:
        return len(self.classes_) * self.dimensions_


@dataclass(kw_only=True)
class NCM(NCMTI):
    """Forgets each year when the next comes, so it cannot name a class that the year lacks.

    Args:
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Unused, since nothing is random.

    Examples:
        >>> model = NCM().partial_fit([[1.0, 0.0], [0.0, 1.0]], ["911", "Macan"])
        >>> model.predict([[0.9, 0.2]]).tolist()
        ['911']
    """

    def _learn(self, x: Tensor, y: Tensor) -> None:
        self.sums_ = add_by_class(None, x, y, len(self.classes_))
