"""For the tests that what was stored opens whole, and that what is from the future is refused."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from shiftkit.state import read_arrays


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda p: p.name
)
def stored(request, _own_folders):
    """Copies the samples of format 1, then those of the version under test."""
    for folder in (request.param.with_name("1"), request.param):
        shutil.copytree(folder, ".", dirs_exist_ok=True)


def column(path, name):
    header, *rows = (line.split(",") for line in Path(path).read_text().splitlines())
    return [row[header.index(name)] for row in rows]


def from_the_future(path):
    if path.suffix == ".npz":
        arrays = read_arrays(path)
        tree = json.loads(arrays["__state__"].tobytes()) | {"version": 99}
        np.savez(path, **arrays | {"__state__": np.frombuffer(json.dumps(tree).encode(), np.uint8)})
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path.write_text(re.sub(r'(version"?[ =:]+)\d+', r"\g<1>99", path.read_text(), count=1))


def check_newer_and_torn(name, command_line, refused):
    from_the_future(path := Path(name))
    assert re.search(rf"{path.name} has format version 99", refused(*command_line.split()))
    path.write_bytes(
        torn := path.read_bytes()[: 9 if path.suffix == ".toml" else path.stat().st_size // 2]
    )
    assert path.name in refused(*command_line.split())
    assert path.read_bytes() == torn
