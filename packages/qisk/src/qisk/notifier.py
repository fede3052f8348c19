"""Gives Python's users, as warnings, what the command prints."""

import warnings
from collections.abc import Hashable

import numpy as np

from .explanation import lacking, lacking_message
from .features.kinds import misfit_outcome
from .stream import Stream


class Notifier:
    """Warns once for each feature: of values that do not fit it, and of its absence."""

    def __init__(self) -> None:
        self._misfits: set[Hashable] = set()
        self._lacking: set[Hashable] = set()

    def check(self, stream: Stream, served: np.ndarray | None = None) -> None:
        """Look at what the last call did. `served` gives its rows, if they may lack a feature."""
        features = stream.features
        while features.misfits:
            name, value = features.misfits.pop(0)
            if name not in self._misfits:
                self._misfits.add(name)
                outcome = misfit_outcome(features.kinds[name])
                _warn(f"{value!r} does not fit the feature {name!r}, and {outcome}.")
        for name in () if served is None else lacking(stream, served, self._lacking):
            self._lacking.add(name)
            _warn(lacking_message(name))
        for alert in stream.take_alerts():
            if alert.kind == "vanished" and alert.feature not in self._lacking:
                _warn(f"{alert} The model goes on without it.")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
