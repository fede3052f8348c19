"""A data set: a folder with settings and one SQLite catalogue of photos and their boxes.

All of camit's SQL is here, behind functions that take an open `Catalog` and are named for what
they mean. Nothing here knows which stages there are; `camit.pipeline` says that.
"""
