"""The pictures in the docs. Run it last; it needs Chromium."""

import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT
from playwright.sync_api import sync_playwright

import camit
import costa
from camit.collect.synthetic import MODELS, write_cars
from camit.dataset.boxes import labelled
from camit.pipeline.opening import open_catalog
from costa.demo import NAMES, write_named_photos
from costa.inputs.encoders import SIGLIP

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
    command = [sys.executable, "-m", "camit", "review", dataset, "--port", "0"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
                viewport={"width": 1360, "height": 720}
            )
            page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
            page.fill("#answer", "rater 1")
            page.keyboard.press("Enter")
            for step in (
                "text=The rest are right",
                "text=Most doubtful",
                "article img >> nth=0",
                "article img >> nth=1",
            ):
                page.wait_for_timeout(1500)
                page.click(step)
            page.keyboard.press("c")
            page.wait_for_selector("dialog[open]")
            page.keyboard.press("Enter")
            page.wait_for_timeout(1000)
            page.screenshot(path=IMAGES / "review.png")
        finally:
            server.terminate()


def gallery(folder):
    """The photos of ``costa demo``, with one selected."""
    write_named_photos(folder)
    with contextlib.chdir(folder), sync_playwright() as playwright:
        classifier = costa.Classifier(NAMES, encoder=SIGLIP)
        classifier.write_gallery(classifier.classify("photos"), "gallery.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1320, "height": 505})
        page.goto((folder / "gallery.html").as_uri())
        page.click("nav >> text=pagoda")
        page.click(".card >> nth=1")
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=IMAGES / "gallery.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        review(Path(scratch))
    with tempfile.TemporaryDirectory() as scratch:
        gallery(Path(scratch))
