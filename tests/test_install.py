"""Each package alone, outside the checkout, with plain pip. The git URL gives the last commit."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.install


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("package", ["qisk", "costa", "camit"])
def test_from_a_wheel_and_from_a_git_url(package, tmp_path):
    # uv builds the wheel from the sdist, so this tries both.
    run(
        os.environ.get("UV", "uv"), "build", "--project", ROOT, "--package", package, "-o", tmp_path
    )
    run(sys.executable, "-m", "venv", "env")
    pip = ["env/bin/python", "-m", "pip"]
    url = f"git+{ROOT.as_uri()}#subdirectory=packages/{package}"
    for i, source in enumerate((*tmp_path.glob("*.whl"), url)):
        run(*pip, "install", "--no-compile", source)
        run(f"env/bin/{package}", "demo", "--out", f"demo{i}")
        assert Path(f"demo{i}/report.html").stat().st_size > 10_000
        assert ("torch==" in run(*pip, "freeze")) == (package != "qisk")
        run(*pip, "uninstall", "--yes", package)


def test_a_checkout_that_stored_the_link_as_text(tmp_path):
    run("git", "clone", "-c", "core.symlinks=false", ROOT, "clone")
    assert Path("clone/packages/qisk/src/qisk/_shared").is_file()
    run(os.environ.get("UV", "uv"), "build", "--wheel", "clone/packages/qisk", "-o", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert "qisk/_shared/report.html" in zipfile.ZipFile(wheel).namelist()
