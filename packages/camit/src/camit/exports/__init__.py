"""Writes a data set's kept boxes in a format that others read, with faces blurred."""
