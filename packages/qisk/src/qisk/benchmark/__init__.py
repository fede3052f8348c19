"""Runs methods over drifting streams, and scores them."""
