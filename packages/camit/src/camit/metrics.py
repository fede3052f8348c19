"""Scores of a square matrix whose entry (i, j) is accuracy trained to year i, tested on year j."""

from ._shared.metrics.temporal import a_avg, a_bck, a_crt, a_fwd

__all__ = ["a_avg", "a_bck", "a_crt", "a_fwd"]
