"""Trains encoders, once or year by year (appendices C and D)."""
