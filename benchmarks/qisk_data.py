"""The real streams, with every column as a number, and the raw tables."""

from functools import cache

import pandas as pd
from common import data

from qisk.table.load import load_stream
from shiftkit.tables import open_table

EIGHT = [
    "elec.arff",
    "weather.csv",
    "outdoor.csv",
    "phishing.csv",
    "usenet.arff",
    "powersupply.arff",
    "cicids.csv",
    "covertype.csv.gz",
]
# Each table's target, and the columns that leak it.
TABLES = {
    "hotel": ("is_canceled", ["reservation_status", "reservation_status_date"]),
    "access": ("ACTION", []),
    "no-shows": ("No-show", []),
    "shelter": ("OutcomeType", ["OutcomeSubtype"]),
}


@cache
def real(name, start=0, rows=10_000):
    path = data() / "streams" / name
    with open_table(path) as table:
        kinds = dict.fromkeys(table.columns[:-1], "number")
    X, y, _ = load_stream(path, rows=start + rows, kinds=kinds)
    return X[start:], y[start:]


def raw(name):
    """A table as its owner publishes it, less its leaks, with the target last and named label."""
    target, leaks = TABLES[name]
    frame = pd.read_csv(data() / f"tables/{name}.csv.gz").drop(columns=leaks)
    return frame.assign(label=frame.pop(target).astype(str))
