import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import costa
from costa._shared.vision.embedder import Embedder
from costa._shared.vision.encoder import Encoder
from costa.benchmark import evaluation
from costa.benchmark.streams import ORDERS, mix
from costa.inputs.encoders import CLIP, DINO, SIGLIP
from costa.inputs.prompts import read_descriptions, text_prototypes
from costa.maths import unit
from costa.methods.costa import Costa


def results(path="out.json"):
    return json.loads(Path(path).read_text())["results"]


@given(st.integers(20, 900), st.integers(20, 1200), st.floats(0, 1), st.sampled_from(ORDERS))
def test_a_stream_has_its_share_and_repeats_no_image(known, pool, share, order):
    labels = np.arange(known) % 3
    truth, rows = mix(labels, pool, share=share, order=order)
    assert np.sum(truth < 0) == pytest.approx(share * len(truth), abs=1)
    assert len(set(zip(truth < 0, rows, strict=True))) == len(truth)
    assert (truth[truth >= 0] == labels[rows[truth >= 0]]).all()
    assert known == np.sum(truth >= 0) or pool == np.sum(truth < 0)


def test_the_papers_mixing_repeats_unknowns_evenly():
    truth, rows = mix(np.zeros(25, int), 10, repeat=True)
    assert sorted(np.bincount(rows[truth < 0])) == [2] * 5 + [3] * 5


def test_orders():
    labels = np.arange(1500) % 5
    bursts = mix(labels, 1500, order="bursts").truth < 0
    assert np.diff(np.flatnonzero(np.diff(bursts)))[::2].tolist() == [500] * 3
    truth = mix(labels, 1500, order="classes").truth
    assert np.count_nonzero(np.diff(truth[truth >= 0])) == 4


@pytest.mark.slow
def test_json_report_and_table(command, stored):
    options = [
        "--method",
        "adand",
        "--method",
        "costa:views=4,detector=off",
        "--seeds",
        6,
        "--format",
        "markdown",
    ]
    printed = command("costa", "run", *stored, *options, "--json", "out.json", "--report", "r.html")
    _, ours = results()
    assert ours["acc_h"] == pytest.approx(np.mean([seed["acc_h"] for seed in ours["seeds"]]))
    assert ours["acc_h"] > 0.9
    assert "| adand (without noise) |" in printed.out
    assert "Holm p" in printed.out
    assert Path("r.html").read_text().count('class="plot"') == 2


@pytest.mark.slow
def test_no_unknowns_gives_null(command, stored):
    options = ("--unknown-share", 0, "--limit", 64, "--json", "out.json", "--report", "r.html")
    command("costa", "run", *stored, *options)
    assert {(r["acc_n"], r["acc_h"]) for r in results()} == {(None, None)}


def test_a_stopped_run_resumes_with_the_same_result(command, stored, monkeypatch):
    run = ["costa", "run", *stored, "--method", "costa", "--json", "out.json"]
    command(*run)
    whole, steps, step = results()[0], [], Costa.step

    def counted(self, batch):
        steps.append(len(batch))
        if len(steps) == 5:
            raise KeyboardInterrupt
        return step(self, batch)

    monkeypatch.setattr(evaluation, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Costa, "step", counted)
    command(*run, status=130)
    command(*run)
    assert sum(steps) == whole["images"] + 64  # only the batch that was cut short runs twice
    assert (results()[0]["acc_h"], results()[0]["auroc"]) == (whole["acc_h"], whole["auroc"])
    assert not list(Path(".cache").rglob("*.npz"))


@pytest.mark.slow
def test_every_method_runs_from_photos_by_name_and_skips_a_bad_one(command, photos, tiny_clip):
    Path("stream/red/broken.jpg").write_text("no")
    names = ["costa:views=3", "adand", "tent", "sotta", "tpt:views=3", "costa-plus"]
    methods = [part for name in names for part in ("--method", name)]
    printed = command(
        "costa", "run", *photos, "--encoder", tiny_clip, "--unknown-share", "all", *methods,
        "--json", "out.json", "--report", "r.html",
    )  # fmt: skip
    assert "broken.jpg" in printed.err
    assert "1 unreadable" in printed.out
    assert [r["images"] for r in results()] == [70] * 6
    assert results()[0]["acc_h"] > 0.8


@pytest.mark.slow
def test_ablations(command, stored):
    printed = command(
        "costa", "ablate", *stored, "--limit", 160, "--json", "out.json", "--report", "r.html"
    )
    assert "views ablation needs photos" in printed.err
    shares = {r["unknown_share"] for r in results() if r["ablation"] == "share"}
    assert shares == {0, 0.25, 0.5, 0.75}
    assert [r["settings"]["proto_size"] for r in results() if r["ablation"] == "proto-cache"] == [
        40,
        60,
        80,
    ]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"image": np.full((300, 64), np.nan)}, [], "NaN"),
        ({"text": np.ones((8, 5))}, [], "5 dimensions"),
        ({"image": np.ones((300, 9)), "text": np.ones((8, 9))}, [], "64 dimensions"),
        ({"text": np.ones((1, 64)), "class_names": ["a"], "label": np.zeros(300)}, [], "1 class"),
        ({"label": np.arange(300)}, [], "from 0 to 7"),
        ({"class_names": np.array(list("abcdefgh"), object)}, [], "pickled"),
        ({}, ["--method", "cotsa"], "did you mean 'costa'"),
        ({}, ["--method", "costa:alpha=x"], "needs a value"),
        ({}, ["--method", "tent"], "needs photos"),
        ({}, ["--views", 8], "holds 4 view"),
        ({}, ["--unknown-share", 50], "from 0 to 1"),
        ({}, ["--id", "cubs"], "one of: cub"),
        ({}, ["--id", "cub"], "costa data cub --download"),
        ({}, ["--json", "known.npz"], "an input"),
    ],
)
def test_bad_input(refused, stored, change, options, message):
    np.savez("known.npz", **{**np.load("known.npz"), **change})
    assert message in refused("costa", "run", *stored, *options)


def test_accuracy_at_chance_is_pointed_out(command, stored):
    arrays = dict(np.load("known.npz"))
    np.savez("known.npz", **{**arrays, "label": (arrays["label"] + 1) % 8})
    assert "about chance" in command("costa", "run", *stored, "--method", "zero-shot").err


def test_descriptions_match_loosely_and_weigh_as_much_as_templates(tiny_clip):
    Path("d.json").write_text('{"bmw m3 2012": ["red", "blue"], "Other": ["x"]}', "utf-8-sig")
    names = ["2012 BMW M3", "Audi"]
    with pytest.warns(UserWarning, match="1 class.*Audi"):
        described = read_descriptions(Path("d.json"), names)
    embedder = Embedder(tiny_clip)
    expected = unit(unit(embedder.embed_text(["a 2012 BMW M3", "red", "blue"])).mean(0))
    np.testing.assert_allclose(
        text_prototypes(embedder, names, ["a {}"], described)[0], expected, atol=1e-6
    )


@pytest.mark.slow
@pytest.mark.data
def test_costa_beats_zero_shot_on_real_clip_embeddings(command, data):
    folder = data / "clip-vit-b-32"
    sets = ["--id", folder / "cars.npz", "--ood", folder / "flowers.npz"]
    command(
        "costa", "run", *sets, "--method", "zero-shot", "--method", "costa", "--json", "out.json"
    )
    assert [r["acc_h"] for r in results()] == pytest.approx([0.60, 0.74], abs=0.02)


@pytest.mark.data
@pytest.mark.hub
def test_real_birds_by_example(command, data, hub):
    sets = ["--id", data / "birds/stream", "--ood", data / "unknown/flowers"]
    options = ["--examples", data / "birds/examples", "--resolution", 112, "--limit", 80]
    command(
        "costa",
        "run",
        *sets,
        *options,
        "--encoder",
        hub("facebook/dinov2-small"),
        "--json",
        "out.json",
    )
    assert results()[-1]["acc_h"] > 0.75


def test_the_near_split_unlists_half_of_the_classes_by_the_seed(stored):
    setup = costa.Setup(id="known.npz", ood="near", seeds=2, unknown_share=None)
    comparison = costa.compare(setup, ["costa-plus"])
    episode, given = comparison.samples[0].episode, np.load("known.npz")
    names = given["class_names"][given["label"][[row for _, row in episode.places(0, 300)]]]
    listed = list(episode.task.names)
    assert len(listed) == 4
    assert episode.stream.truth.tolist() == [listed.index(n) if n in listed else -1 for n in names]
    assert comparison.results[0]["acc_h"] > 0.8


def test_kinds_of_unknown_come_in_turn(stored):
    setup = costa.Setup(id="known.npz", ood=["unknown.npz", "near"], order="kinds", limit=200)
    (sample,) = costa.compare(setup, ["zero-shot"]).samples
    places = zip(sample.episode.places(0, 200), sample.episode.stream.truth, strict=True)
    unknowns = [place for place, truth in places if truth < 0]
    kinds = [-1 if images.labels is None else images.labels[row] for images, row in unknowns]
    assert (kinds == sorted(kinds), len(set(kinds))) == (True, 5)


@pytest.mark.slow
def test_a_grid_keeps_auroc_and_fpr95(command, stored):
    printed = command(
        "costa", "run", *stored, "--ood", "near", "--method", "adand", "--report", "r.html"
    )
    assert "Mean over the unknown sets" in printed.out
    assert "AUROC" in printed.out
    assert "FPR95" in Path("r.html").read_text()


def test_examples_of_unknown_are_no_class_and_two_encoders_give_two_views(
    photos, tiny_clip, tiny_dino
):
    shutil.copytree("unknown/stripes", "examples/Unknown")
    models = {"encoder": str(tiny_clip), "appearance": str(tiny_dino)}
    setup = costa.Setup(id="stream", ood="unknown", examples="examples", **models)
    comparison = costa.compare(setup, ["costa-plus"])
    task = comparison.samples[0].episode.task
    assert (len(task.names), task.reject_appearance.shape) == (4, (30, 48))
    assert comparison.results[0]["acc_h"] > 0.95


def test_default_encoders():
    def chosen(**options):
        return [e.name for e in costa.Setup(ood="b", **{"id": "a", **options})._encoders.all]

    assert chosen() == chosen(examples="folder") == [SIGLIP, DINO]
    assert chosen(preset="paper") == chosen(id="cub") == [CLIP]
    assert chosen(encoder=SIGLIP) == [SIGLIP]


def test_negative_labels_score_as_the_formula_says(world):
    words, (images, truth) = world.words(), world.stream(300)
    task = costa.Task(names=world.names, text=world.text, nouns=lambda: words)
    found = {}
    for name in ("neglabel:share=1", "adaneg:share=1"):
        (method := costa.create_method(name)).start(task)
        found[name] = method.step(costa.Batch(images[:, 0])).unknown_score
        assert costa.metrics.auroc(truth, found[name]) > 0.95
    known, negative = (np.exp(100.0 * unit(images[:, 0]) @ t.T).sum(1) for t in (world.text, words))
    np.testing.assert_allclose(found["neglabel:share=1"], negative / (known + negative), atol=1e-4)


def test_adaneg_trusts_its_proxies_for_the_score():
    """One class, one negative, and a first image that is remembered under the negative."""
    text, negative = np.eye(3)[:2]
    first, second = unit(np.array([[0.1, 0.3, 1], [0.21, 0.2, 1]]))
    task = costa.Task(names=["a"], text=text[None], nouns=lambda: negative[None])
    (method := costa.create_method("adaneg:share=1")).start(task)
    method.step(costa.Batch(first[None]))
    (found,) = method.step(costa.Batch(second[None])).unknown_score

    proxy = unit(sum(np.exp(5.5 * (entry @ second - 1)) * entry for entry in (negative, first)))
    by_proxy, by_text = (1 / (1 + np.exp(100 * (text - v) @ second)) for v in (proxy, negative))
    assert by_text < 0.5 < by_proxy
    assert found == pytest.approx((by_proxy + 0.1 * by_text) / 1.1, abs=1e-4)


@pytest.mark.slow
def test_crops_are_encoded_across_images_and_change_no_answer(photos, tiny_clip, monkeypatch):
    monkeypatch.setattr(Costa, "WARM_UP", 0)
    sizes, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, x: sizes.append(len(x)) or encode(self, x))

    def run(cache):
        setup = costa.Setup(
            id="stream", ood="unknown", encoder=str(tiny_clip), device="cpu", cache=cache
        )
        method = Costa(views=4, detector=False)
        return costa.compare(setup, [method]).samples[0].traces["Costa"].answers[:4]

    together = run(Path("a"))
    assert max(sizes) == 32
    monkeypatch.setattr(costa.Batch, "expect_views", lambda *_: None)
    np.testing.assert_allclose(run(Path("b")), together, atol=1e-4)


def test_the_default_keeps_every_known_image_and_a_share_never_repeats(command, stored):
    known, pool = (len(np.load(name)["image"]) for name in ("known.npz", "unknown.npz"))
    assert known > pool
    run = ["costa", "run", *stored, "--method", "zero-shot", "--json", "out.json"]
    assert "repeated" in command(*run).out
    assert results()[0]["images"] == 2 * known
    assert f"{known - pool} known images are left out" in command(*run, "--unknown-share", 0.5).out
    assert results()[0]["images"] == 2 * pool


def test_two_scorers_are_ranked_by_their_margins():
    truth, threshold = np.array([0, -1, 0, -1]), np.array([0.75, 0.75, 0.5, 0.5])
    answers = costa.Answers(truth, np.ones(4), np.array([0.7, 0.8, 0.1, 0.6]), threshold)
    assert evaluation.Trace([answers], changes_scorer=True).scores(truth)["fpr95"] == 0
    assert evaluation.Trace([answers]).scores(truth)["fpr95"] > 0


def test_missing_sets_are_named_together_with_their_size_and_offered(refused, monkeypatch):
    run = ["costa", "run", "--id", "cub", "--ood", "inat"]
    assert "`costa data cub inat --download --data-root data` (about 5.2 GB)" in refused(*run)
    asked = []
    monkeypatch.setattr("costa.cli.benchmark._has_terminal", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda question, **_: "5.2 GB" in question)
    monkeypatch.setattr("costa.cli.benchmark.install", lambda *args: asked.append(args[2]))
    refused(*run)  # nothing came
    assert len(asked) == 2
