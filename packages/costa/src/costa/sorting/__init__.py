"""Sorts a user's own photos: the `Classifier`, and the files that go in and out."""
