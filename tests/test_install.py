"""Each package alone, outside the checkout. The git URL gives the last commit."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import manual
import numpy as np
import pytest
from tiny_models import save_dino
from tiny_pipeline import train_pipeline

from camit import Model
from camit.collect.synthetic import write_cars
from camit.dataset.features import Features
from camit.dataset.settings import DINO, SIGLIP

ROOT = Path(__file__).parents[1]
UV = os.environ.get("UV", "uv")
FIT_A_PYARROW_TABLE = """
import pyarrow, qisk
table = pyarrow.table({"size": [1.0, 2.0, 8.0, 9.0] * 10, "kind": list("aabb") * 10})
assert qisk.QISKEstimator().fit(table, [0, 0, 1, 1] * 10).score(table, [0, 0, 1, 1] * 10) == 1
"""
pytestmark = pytest.mark.install


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(package, root=ROOT):
    """uv builds the wheel from the sdist, so this tries both."""
    run(UV, "build", root / "packages" / package, "-o", Path.cwd())
    run(
        sys.executable,
        "-m",
        "twine",
        "check",
        "--strict",
        *Path().glob("*.whl"),
        *Path().glob("*.tar.gz"),
    )
    return next(Path.cwd().glob("*.whl"))


def environment(*requirements, python=sys.executable):
    """uv links the large dependencies from its cache; the package itself comes by plain pip."""
    run(UV, "venv", "--no-config", "--python", python, "env")
    run(UV, "pip", "install", "--no-config", "--python", "env", "pip", *requirements)
    return ["env/bin/python", "-m", "pip"]


def demo(package, out):
    run(f"env/bin/{package}", "demo", "--out", out)
    assert Path(out, "report.html").stat().st_size > 10_000
    if package == "costa":  # its part by name is left out, not failed, if the encoder will not load
        assert Path(out, "labels.csv").read_text().count(",flower,") >= 5


@pytest.mark.parametrize("package", ["qisk", "costa", "camit"])
def test_from_a_wheel_and_from_a_git_url(package):
    pip = environment(built := wheel(package))
    for i, source in enumerate((built, f"git+{ROOT.as_uri()}#subdirectory=packages/{package}")):
        run(*pip, "uninstall", "--yes", package)
        run(*pip, "install", source)
        demo(package, f"demo{i}")
    assert ("torch==" in run(*pip, "freeze")) == (package != "qisk")


@pytest.mark.parametrize("extra", ["build", "yolo", "generate", "onnx", "ray", "all"])
def test_each_extra_of_camit(extra):
    pip = environment(f"{wheel('camit')}[{extra}]")
    run(
        camit := "env/bin/camit",
        "import",
        "ds",
        write_cars(Path("cars"), per_cell=4, years=[2014], size=32),
    )
    if extra in ("build", "all"):
        run(camit, "export", "ds", "out")
        run(
            "env/bin/python",
            "-c",
            "import camit.review.server as s, pathlib; s.make_app(pathlib.Path('ds'))",
        )
        assert ("ultralytics" in run(*pip, "freeze")) is False
    elif extra == "generate":
        run(camit, "split", "ds")
        pipeline = train_pipeline(Path("tiny"), width=16, cars=8, vae_steps=0, unet_steps=0)
        run(
            camit,
            "generate",
            "train",
            "ds",
            "out",
            "--pipeline",
            pipeline,
            "--epochs",
            1,
            "--batch-size",
            4,
        )
    elif extra == "onnx":
        run(camit, "fit", "ds", "--encoder", save_dino(Path("dino").resolve()))
        run(camit, "package", "model.npz", "model.onnx")
        assert Path("model.onnx").stat().st_size > 10_000
    elif extra == "ray":
        Path("ds/camit.toml").write_text(f"dedupe.model = '{save_dino(Path('dino').resolve())}'")
        run(camit, "dedupe", "ds", "--ray", "local", "--json", "o.json")
        assert json.loads(Path("o.json").read_text())["results"][-1]["waiting"] == 0
    else:
        assert "ultralytics==" in run(*pip, "freeze")
        refused = subprocess.run([camit, "faces", "ds"], capture_output=True, text=True)
        assert (refused.returncode, "camit[build]" in refused.stderr) == (2, True)


@pytest.mark.parametrize("package", ["qisk", "costa", "camit"])
def test_at_the_lower_bounds(package):
    # Its dependencies count as direct only in a source.
    shutil.copytree(ROOT / "packages" / package, "source")
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:"]
    environment(*lowest, "-r", "source/pyproject.toml", "pip>=24", wheel(package))
    demo(package, "demo")
    if package == "qisk":  # its demo reads no frame
        run("env/bin/python", "-c", FIT_A_PYARROW_TABLE)


def test_qisk_s_serve_extra():
    environment(f"{wheel('qisk')}[serve]")
    run("env/bin/python", "-c", "import qisk.run.service")


def test_qisk_s_torch_extra():
    environment(f"{wheel('qisk')}[torch]")
    run("env/bin/python", "-c", "import qisk.core.torch_backend")


@pytest.mark.parametrize("package", ["qisk", "costa", "camit"])
def test_the_newest_python(package):
    environment(wheel(package), python=os.environ.get("NEWEST_PYTHON", "3.14"))
    demo(package, "demo")


def test_a_checkout_that_stored_the_link_as_text_and_another_distribution_name():
    run("git", "clone", "-c", "core.symlinks=false", ROOT, "clone")
    assert Path("clone/packages/costa/src/costa/_shared").is_file()
    project = Path("clone/packages/costa/pyproject.toml")
    project.write_text(project.read_text().replace('name = "costa"', 'name = "costa-tta"'))
    built = wheel("costa", Path("clone"))
    assert "costa/_shared/report.html" in zipfile.ZipFile(built).namelist()
    environment(built)
    demo("costa", "demo")
    assert json.loads(Path("demo/results.json").read_text())["environment"]["costa"][0].isdigit()


@pytest.mark.hub
@pytest.mark.data
@pytest.mark.parametrize(("encoder", "array"), [(SIGLIP, "image"), (DINO, "appearance")])
def test_a_packaged_model_needs_only_onnx_runtime_and_pillow(
    encoder, array, hub, data, monkeypatch
):
    monkeypatch.setenv("SHIFTKIT_PRECISION", "float32")  # as the ONNX file computes
    cars = np.load(data / "siglip2-base/porsche.npz")
    x, labels, years = (cars[key][::4] for key in (array, "label", "year"))
    names = cars["class_names"].tolist()
    rows = Features(x.astype("f4"), np.array(names)[labels], years, years < 0)
    model = Model(encoder=hub(encoder))
    model.update(rows.take(labels > 0), classes=names if encoder == SIGLIP else None)
    model.package("model.onnx")
    photos = sorted(data.glob("cars/photos/*/2015/*"))[::20]
    photos.append(min(data.glob("unknown/flowers/**/*.jp*g")))
    expected = [answer.label for answer in model.predict(photos, alone=True)]
    assert (len(set(expected)) > 3, expected[-1]) == (True, "new")

    run(UV, "venv", "--no-config", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--no-config", "--python", "env", "onnxruntime", "pillow")
    assert manual.labels_by_onnx("env/bin/python", photos) == expected


def test_a_checkout_that_stored_the_link_as_text_installs_in_place():
    run("git", "clone", "-c", "core.symlinks=false", ROOT, "clone")
    environment("-e", Path("clone/packages/qisk").resolve())
    demo("qisk", "demo")
