"""Runs methods over streams of known and unknown images, and scores them."""
