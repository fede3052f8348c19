"""A data set: a folder with settings and one SQLite catalogue of photos and their boxes.

A feature's SQL lies beside the feature. Nothing here knows which stages there are;
`camit.pipeline` says that.
"""
