"""Scores, as fractions. One with an empty denominator is undefined: NaN here, null in JSON."""
