import json
from pathlib import Path

import numpy as np
import pytest

import camit
from camit.dataset.boxes import labelled


@pytest.fixture
def features():
    """Class a turns from east to north, b leaves after 2010, and c arrives in 2013."""
    rows = [
        ([1, 0, 0], "a", 2010),
        ([0, 1, 0.1], "b", 2010),
        ([0, 1, 0], "a", 2013),
        ([0, 0, 1], "c", 2013),
    ]
    embedding, label, year = (np.array(column * 2) for column in zip(*rows, strict=True))
    arrays = {
        "embedding": embedding,
        "label": label,
        "year": year,
        "split": np.repeat(["train", "test"], 4),
    }
    np.savez("f.npz", **arrays)
    return arrays


@pytest.mark.usefixtures("features")
def test_matrices_worked_out_on_paper():
    ncm, pooled = camit.evaluate("f.npz", classifiers=["ncm", "ncm-ti"]).results
    assert ncm["matrix"] == [[1, 0], [0.5, 1]]
    assert pooled["matrix"] == [[1, 0], [1, 0.5]]
    assert [ncm[key] for key in ("a_avg", "a_crt", "a_bck", "a_fwd")] == [0.625, 1, 0.5, 0]
    assert (ncm["forward_error_new"], ncm["forward_error_changed"]) == (0.5, 0.5)
    assert pooled["confusions"] == [{"label": "a", "predicted": "b", "photos": 1}]
    assert pooled["by_class"][0].items() >= {"label": "a", "photos": 2, "accuracy": 0.5}.items()
    assert [mistake["item"] for mistake in pooled["worst"]] == ["6"]
    assert ncm["accuracy_by_age"] == {-3: 0.5, 0: 1, 3: 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embedding": np.full((8, 3), np.nan)}, "NaN"),
        ({"year": np.array(["2010", "soon"] * 4)}, "'soon' is not a four-digit year"),
        ({"year": np.full(8, 2010)}, "only the year 2010"),
        ({"split": np.array(["val"] * 8)}, "train or test"),
        ({"label": np.arange(3)}, "one entry for each"),
    ],
)
def test_bad_features(features, refused, change, message):
    np.savez("f.npz", **{**features, **change})
    assert message in refused("camit", "evaluate", "f.npz")


@pytest.mark.slow
def test_from_photos_to_a_report(command, refused, manifest, tiny_dino):
    Path("cars/photos/synthetic van/2013/0.png").write_text("damaged")
    command("camit", "import", "ds", manifest)
    run = [
        "camit",
        "evaluate",
        "ds",
        "--encoder",
        tiny_dino,
        "--classifier",
        "ncm",
        "--classifier",
        "ncm-ti",
    ]
    assert "camit split" in refused(*run)
    command("camit", "split", "ds", "--test-per-cell", 2)
    assert "0.png" in command(*run, "--json", "out.json", "--report", "r.html").err
    document = json.loads(Path("out.json").read_text())
    assert document["config"]["train"] + document["config"]["test"] == 107
    assert [np.shape(result["matrix"]) for result in document["results"]] == [(4, 4)] * 2
    page = Path("r.html").read_text()
    assert page.count('class="plot"') == 2
    assert all(
        text in page for text in ("highest A_avg", "hides ageing", "taken for", "image/jpeg")
    )


@pytest.mark.slow
@pytest.mark.data
def test_the_real_manifest_splits_without_leaking_an_advert(data):
    from camit.pipeline.opening import open_catalog

    assert camit.import_photos("ds", data / "cars/manifest.csv").added == 3420
    camit.split("ds", test_per_cell=16)
    with open_catalog(Path("ds")) as catalog:
        sides = {(box.group, box.split) for box in labelled(catalog)}
    assert len(sides) == len({group for group, _ in sides})


OWN = """
import numpy as np

class Latest:
    def partial_fit(self, X, y):
        self.x, self.classes_ = X, list(y)

    def decision_function(self, X):
        return X @ self.x.T
"""


def test_a_classifier_of_one_s_own_on_several_files_that_are_split_by_group(command, refused):
    group = np.arange(80) // 4
    rows = {
        "label": group % 2,
        "class_names": ["a", "b"],
        "year": 2010 + group // 10,
        "group": group,
    }
    np.savez("good.npz", embedding=np.eye(2)[group % 2], **rows)
    np.savez("by-object.npz", embedding=np.eye(20)[group], **rows)  # helps only if a group leaks
    Path("own_classifier.py").write_text(OWN)
    run = [
        "camit",
        "evaluate",
        "good.npz",
        "by-object.npz",
        "--classifier",
        "own_classifier.Latest",
    ]
    command(*run, "--json", "out.json")
    results = json.loads(Path("out.json").read_text())["results"]
    assert [(r["encoder"], r["a_crt"]) for r in results] == [
        ("good.npz", 1),
        ("by-object.npz", 0.5),
    ]
    np.savez("by-object.npz", embedding=np.eye(20)[group], **{**rows, "year": 2011 + group // 10})
    assert "other labels, years or splits" in refused(*run)
    assert "needs partial_fit" in refused(*run[:-1], "pathlib.Path")
