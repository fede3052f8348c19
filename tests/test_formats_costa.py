"""What costa stored opens whole, and what is from the future is refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stored_samples import check_newer_and_torn, column, stored  # noqa: F401 (a fixture)

from costa.classify.export.folders import arrange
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


def test_what_version_1_learned_and_answered_goes_on(command):
    old = load_state(Path("costa-state.npz"), kind="costa classifier state", version=1)
    command("costa", "classify", "first.npz", "--state", "costa-state.npz", "--out", "l.csv")
    assert column("l.csv", "label") == old["answered_labels"]
    assert column("l.csv", "closest") == ["fox", "owl"] * 10
    new = load_state(Path("costa-state.npz"), kind="costa classifier state", version=4)
    remembered = [state["learned"]["memory_"] for state in (old, new)]
    np.testing.assert_array_equal(remembered[0]["features_"][:20], remembered[1]["joined_"][:20])
    assert remembered[1]["seen_"] == 20


def test_version_2_with_a_second_view_and_a_correction(command):
    folder = Path(__file__).with_name("formats") / "2/costa-2"
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    command("costa", "classify", "two-views.npz", "--state", "state.npz")
    assert column("labels.csv", "label") == ["barn owl", "barn owl"] + ["fox", "barn owl"] * 9
    assert column("labels.csv", "source")[:2] == ["user", "model"]
    command("costa", "classify", "two-views.npz", "--state", "state.npz", "--second-pass")
    labels = column("labels.csv", "label")
    assert labels[1::2] == ["barn owl"] * 10
    # Images 2 and 4 are near copies of the corrected one, so the second pass follows it there.
    assert labels[0:6:2] == ["barn owl"] * 3


@pytest.mark.parametrize("version", [3, 4])
def test_a_fixed_camera_and_checks(command, version):
    folder = Path(__file__).with_name("formats") / f"{version}/costa-{version}"
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    for flags in ([], ["--second-pass"]):
        command("costa", "classify", "camera.npz", "--state", "state.npz", *flags)
        labels = column("labels.csv", "label")
        assert labels[:7] == ["empty", "class 0", "class 2", "empty", "empty", "empty", "class 1"]
        assert column("labels.csv", "source")[:5] == ["model", "user", "model", "model", "user"]
        assert set(column("labels.csv", "camera")) == {"camera.npz"}
