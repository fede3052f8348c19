"""What costa stored opens whole, and what is from the future is refused."""

from pathlib import Path

import numpy as np
from stored_samples import check_newer_and_torn, column, stored  # noqa: F401 (a fixture)

from costa.sorting.folders import arrange
from shiftkit.state import load_state, read_arrays


def test_costa(command):
    np.savez("more.npz", image=read_arrays(Path("second.npz"))["image"])
    command(
        "costa",
        "classify",
        "more.npz",
        "--state",
        "costa-state.npz",
        "--out",
        "l.csv",
        "--strictness",
        0,
    )
    assert column("l.csv", "label") == ["fox", "owl"] * 10
    arrange([], Path("sorted"), copy=True)
    record = load_state(Path("sorted/.costa-folders.npz"), kind="costa folder record", version=1)
    assert record["placed"] == [["/photos/a.jpg", "fox/a.jpg"]]


def test_a_newer_or_torn_file_is_named_and_left_alone(refused):
    check_newer_and_torn(
        "costa-state.npz", "costa classify second.npz --state costa-state.npz --out l.csv", refused
    )
