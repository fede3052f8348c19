import errno
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shiftkit.errors import InputError
from shiftkit.state import atomic_write, load_state, locked, save_state, uninterrupted

PATH = Path("state.npz")


def test_a_tree_comes_back_exactly():
    weights = np.random.default_rng(0).random((3, 2), np.float32)
    save_state(PATH, {"a": [{"w": weights}], "n": np.int64(3), "big": 2**100}, kind="k", version=1)
    state = load_state(PATH, kind="k", version=2)
    np.testing.assert_array_equal(state["a"][0]["w"], weights, strict=True)
    assert (state["n"], state["big"]) == (3, 2**100)


def test_other_files_are_refused():
    save_state(PATH, {}, kind="k", version=2)
    with pytest.raises(InputError, match="version 2"):
        load_state(PATH, kind="k", version=1)
    with pytest.raises(InputError, match="not a other file"):
        load_state(PATH, kind="other", version=2)
    PATH.write_bytes(PATH.read_bytes()[:-20])
    with pytest.raises(InputError, match="cut short"):
        load_state(PATH, kind="k", version=2)


def test_loading_runs_no_code():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.savez(PATH, __state__=np.array([Trap()]))
    with pytest.raises(InputError, match="pickled"):
        load_state(PATH, kind="k", version=1)
    assert not Path("ran").exists()


def test_a_failed_write_leaves_the_old_file_and_no_litter():
    def fail():
        with atomic_write(PATH) as file:
            file.write(b"new")
            raise OSError("full")

    PATH.write_text("old")
    with pytest.raises(OSError, match="full"):
        fail()
    assert (PATH.read_text(), list(Path().iterdir())) == ("old", [PATH])


def test_a_lock_keeps_a_second_run_out_until_the_first_is_killed():
    code = (
        "import pathlib; from shiftkit.state import locked\n"
        "with locked(pathlib.Path('state.npz')): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another run"), locked(PATH):
            pass
        holder.kill()
    with locked(PATH):
        PATH.touch()
    assert PATH.exists()


def test_a_link_meets_the_same_lock():
    Path("link.npz").symlink_to(PATH)
    with locked(PATH), pytest.raises(InputError, match="Another run"), locked(Path("link.npz")):
        pass


def test_a_full_disk_names_the_file_and_a_private_file_stays_private():
    PATH.touch(0o600)
    with pytest.raises(OSError, match=r"state\.npz'$"), atomic_write(PATH):
        raise OSError(errno.ENOSPC, "No space left on device")
    save_state(PATH, {}, kind="k", version=1)
    assert PATH.stat().st_mode & 0o777 == 0o600


def test_ctrl_c_waits_for_the_end_of_the_block():
    done = []

    def work():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            done.append(True)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        work()
    signal.signal(signal.SIGINT, before)
    assert done


def test_a_dead_run_s_draft_is_removed_and_a_live_one_s_is_not():
    from shiftkit import state

    dead, other = Path(".s.npz.0123abcd.tmp"), Path(".notes.0123abcd.tmp")
    dead.touch()
    other.touch()
    with state.atomic_write(Path("s.npz")) as slow:
        assert not dead.exists()
        state._earlier_drafts.cache_clear()  # as in another process
        with state.atomic_write(Path("s.npz")) as quick:
            quick.write(b"quick")
        slow.write(b"slow")
    assert Path("s.npz").read_bytes() == b"slow"
    assert list(Path().glob(".*.tmp")) == [other]
