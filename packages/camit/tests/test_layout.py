"""What the layout promises: a stage is one class, listed once."""

import sqlite3
from pathlib import Path

import numpy as np
import pytest

import camit
from camit.dataset.catalog import Plan
from camit.dataset.rules import Threshold
from camit.dataset.settings import Section, as_toml
from camit.pipeline import building, opening
from camit.pipeline.plan import STAGES
from camit.pipeline.settings import settings_model
from camit.stages.running import PhotoStage


def test_a_mistake_in_our_sql_is_not_blamed_on_the_disk(dataset):
    with (
        pytest.raises(sqlite3.OperationalError, match="no such column"),
        opening.open_catalog(dataset) as catalog,
    ):
        catalog.one("SELECT misspelt FROM boxes")


class DarkSettings(Section):
    least: float = 0
    """The least mean of the pixels."""


class Dark(PhotoStage):
    name = "dark"
    help = "Drop dark crops."
    sections = {"dark": DarkSettings}
    columns = {"boxes.brightness": "REAL"}
    rules = (Threshold("brightness", "below", "least", "'too dark'"),)

    def compute(self, jobs, photos):
        return [[float(np.mean(photo))] for photo in photos]


@pytest.mark.slow
def test_a_new_stage_is_one_class_listed_once(dataset, monkeypatch, configure, sql):
    monkeypatch.setitem(STAGES, "dark", Dark)
    settings = settings_model(STAGES.values())
    monkeypatch.setattr(opening, "PLAN", Plan(list(STAGES.values()), settings))
    assert "[dark]\n# The least mean of the pixels.\nleast = 0" in as_toml(settings())

    assert camit.build(dataset, stages=["dark"]).results[-1]["kept"] == 108
    configure(dark={"least": float(np.median(sql("SELECT brightness FROM boxes")))})
    funnel = building.status(dataset)
    assert (funnel.results[-1]["stage"], funnel.results[-1]["reasons"]) == (
        "dark",
        {"too dark": 54},
    )
    funnel.write_report("r.html")
    assert "Either side of dark.least" in Path("r.html").read_text()
