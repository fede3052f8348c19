"""The pictures in the docs. Run it last; it needs Chromium."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT
from playwright.sync_api import sync_playwright

import camit
from camit.collect.synthetic import MODELS, write_cars
from camit.dataset.boxes import labelled
from camit.pipeline.opening import open_catalog
from costa.demo import NAMES, write_named_photos

IMAGES = ROOT / "docs/images"


def review(folder):
    """Drawn cars with made-up votes, and a few labels made wrong."""
    camit.import_photos(
        dataset := folder / "drawn-cars",
        write_cars(dataset, per_cell=12, years=[2015, 2016], size=256),
    )
    rng, names = np.random.default_rng(0), list(MODELS)
    with open_catalog(dataset, write=True) as catalog:
        for box in labelled(catalog):
            label = names[names.index(box.label) - 1] if box.id % 23 == 3 else box.label
            catalog.execute(
                "UPDATE boxes SET (x1, y1, x2, y2, given) = (4, 50, 252, 204, ?) WHERE id = ?",
                (label, box.id),
            )
            for role, said in (("first", label), ("second", label), ("first student", box.label)):
                vote = box.id, role, said, rng.uniform(0.7, 1)
                catalog.execute("INSERT INTO votes VALUES (?, ?, 'made up', ?, ?)", vote)
    with served("camit", dataset, 720) as page:
        page.fill("#answer", "rater 1")
        page.keyboard.press("Enter")
        for step in ("text=Most doubtful", ".lead >> nth=0", ".choices button >> nth=1"):
            page.wait_for_timeout(1000)
            page.click(step)
        page.wait_for_timeout(1000)
        page.screenshot(path=IMAGES / "review.png")


def costa_review(folder):
    """The photos of ``costa demo``."""
    write_named_photos(folder)
    (folder / "names.txt").write_text("\n".join(NAMES))
    command = ["costa", "classify", "photos", "--classes", "names.txt", "--second-pass"]
    subprocess.run(command, cwd=folder, check=True)
    with served("costa", folder / "labels.state.npz", 660) as page:
        page.wait_for_timeout(3000)
        page.screenshot(path=IMAGES / "costa-review.png")


@contextlib.contextmanager
def served(program, source, height):
    command = [program, "review", source, "--port", "0"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1360, "height": height})
            line = next(line for line in server.stderr if "http://" in line)
            page.goto(re.search(r"http://\S+", line)[0])
            yield page
        finally:
            server.terminate()


if __name__ == "__main__":
    for draw in (review, costa_review):
        with tempfile.TemporaryDirectory() as scratch:
            draw(Path(scratch))
