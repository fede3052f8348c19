"""The streaming classifier on arrays. It knows nothing of names, files, river or scikit-learn."""
