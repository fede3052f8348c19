"""From unlabelled photos to labels: suggest, verdicts, accept."""

import csv
import shutil
from pathlib import Path

import manual
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint
from tiny_models import COLOURS, write_photos

import camit
from camit._shared.openset import everyday_words
from camit.annotate import suggesting
from camit.annotate.accepting import least_precision, sample_size
from camit.annotate.suggester import NO_CLASS, UNLABELLED, Pool, review_order, suggest_labels
from camit.dataset.settings import SIGLIP
from camit.dataset.suggestions import audit_of_offer
from camit.naming.zero_shot import ZeroShot
from camit.pipeline.opening import open_catalog

NAMES = list(COLOURS)


@pytest.fixture
def discs(configure, tiny_clip, tiny_words):
    """Ten unlabelled discs of each colour, and ten stripes. Gives each box's true label."""
    write_photos(Path("in/2020"), [*NAMES, "grey"], 10)
    camit.import_photos("ds", "in")
    configure(encoder=str(tiny_clip))
    truth = {row["box"]: Path(row["path"]).parent.name for row in camit.read_rows("ds")}
    return {box: name if name in NAMES else "none of these" for box, name in truth.items()}


def suggestions():
    return {row["box"]: row["suggestion"] for row in camit.read_rows("ds")}


def test_names_alone_give_suggestions_which_are_no_labels(discs, command, refused, monkeypatch):
    monkeypatch.setattr(suggesting, "_MOST_UNLABELLED", 30)
    Path("names.txt").write_text("\n".join(NAMES))
    command(
        "camit", "suggest", "ds", "--classes", "names.txt", "--out", "s.csv", "--report", "r.html"
    )
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == list(discs.values())
    assert all(Path(row["item"]).is_file() and 0.5 < float(row["confidence"]) <= 1 for row in rows)
    assert suggestions() == discs
    assert "image/jpeg" in Path("r.html").read_text()
    assert "50 more have only a suggestion" in command("camit", "status", "ds").out
    assert "no labelled photos" in refused("camit", "fit", "ds")
    assert [crop["label"] for crop in camit.suggest("ds").results] == list(discs.values())


def test_verdicts_teach_the_next_run_and_outlast_it(discs, sql):
    camit.suggest("ds", classes=NAMES)
    by_name = {name: [box for box in discs if discs[box] == name] for name in discs.values()}
    flagged, confirmed, outside = (
        by_name["blue"][0],
        by_name["green"][0],
        by_name["none of these"][0],
    )
    camit.give_verdicts("ds", {flagged: None, confirmed: "green", outside: "none of these"})
    camit.give_verdicts("ds", dict.fromkeys(by_name["red"][:4], "crimson"))
    for _ in range(2):
        camit.suggest("ds", classes=["crimson", *NAMES[1:]])
        found = suggestions()
        assert {found[box] for box in by_name["red"][4:]} == {"crimson"}
        assert found[flagged] != "blue"
    assert sql(f"SELECT label, labelled_by FROM boxes WHERE id = {confirmed}") == [
        ("green", "raters: python")
    ]
    assert outside not in found


def test_an_encoder_with_no_text_needs_labels(discs, tiny_dino, refused):
    Path("names.txt").write_text("\n".join(NAMES))
    run = ("camit", "suggest", "ds", "--encoder", tiny_dino)
    assert "cannot read names" in refused(*run, "--classes", "names.txt")
    Path("labels.csv").write_text(
        "path,label\n" + "".join(f"in/2020/{n}/0.png,{n}\n" for n in NAMES)
    )
    assert camit.import_photos("ds", "labels.csv").changed == 4
    found = camit.suggest("ds", encoder=tiny_dino).results
    assert np.mean([c["label"] == discs[c["box"]] for c in found if "grey" not in c["item"]]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("spoiled", [False, True])
def test_the_sure_ones_are_accepted_only_after_their_audit(discs, spoiled, command, sql):
    camit.suggest("ds", classes=NAMES)
    sql("UPDATE suggestions SET confidence = 0.999")  # so that all 40 discs are offered
    assert "Nothing is accepted yet" in command("camit", "accept", "ds", "--precision", 0.8).err
    waiting = camit.accept("ds", precision=0.8)
    assert (waiting.state, waiting.offered, len(waiting.sample)) == ("waiting", 40, 14)
    verdicts = {box: discs[box] for box in waiting.sample}
    if spoiled:
        verdicts[waiting.sample[0]] = None
    camit.give_verdicts("ds", verdicts)
    camit.suggest("ds")  # which must not change what is being audited
    done = camit.accept("ds", precision=0.8)
    expected = ("refused", 1, 0) if spoiled else ("accepted", 0, 26)
    assert (done.state, done.wrong, done.accepted) == expected
    by_model = sql("SELECT id, label FROM boxes WHERE labelled_by LIKE 'model: %audit of 14'")
    assert [label == discs[box] for box, label in by_model] == [True] * done.accepted


@given(st.sampled_from([0.8, 0.95, 0.98, 0.995]), st.floats(0, 0.25))
def test_an_audit_is_just_large_enough_by_statsmodels(precision, share):
    size = sample_size(precision, share * (1 - precision))
    allowed = max(k for k in range(7) if least_precision(size, k) >= precision)
    assert least_precision(size - 1, allowed) < precision
    low, _ = proportion_confint(size - allowed, size, alpha=0.1, method="beta")
    assert least_precision(size, allowed) == pytest.approx(low)


def test_the_consensus_takes_it_as_a_teacher(discs, configure, tiny_clip, sql):
    teacher = {"model": "suggest"}
    configure(
        encoder=str(tiny_clip),
        classes=NAMES,
        first_teacher=teacher,
        second_teacher=teacher,
        consensus={"min_class": 5},
    )
    camit.build("ds", stages=["label", "students", "consensus"])
    labels = dict(sql("SELECT id, label FROM boxes WHERE label IS NOT NULL"))
    assert labels == {box: name for box, name in discs.items() if name in NAMES}


def test_students_learn_the_verdicts(dataset, configure, tiny_dino, sql):
    configure(encoder=str(tiny_dino))
    vans = sql("SELECT id FROM boxes WHERE label = 'synthetic van'")
    camit.give_verdicts("ds", {**dict.fromkeys(vans[1:], "bus"), 1: None})
    camit.build("ds", stages=["students"])
    assert sql(f"SELECT label FROM votes WHERE box IN (1, {vans[0]})") == ["bus"]


def test_the_content_check_by_sentences(discs, configure, tiny_clip, sql, refused):
    content = {
        "model": str(tiny_clip),
        "keep": [f"a photo of a {name}" for name in NAMES],
        "drop": ["a photo of a stripes"],
    }
    configure(content=content)
    camit.build("ds", stages=["content"])
    dropped = dict(sql("SELECT id, reason FROM boxes WHERE dropped = 'content'"))
    assert dropped == {b: "a photo of a stripes" for b in discs if discs[b] not in NAMES}
    configure(content={"model": "other", "server": "http://127.0.0.1:9/v1"})
    assert "--redo" in refused("camit", "content", "ds")


@pytest.mark.slow
@given(st.integers(1, 12), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_any_small_pool_gets_probabilities(rows, classes, named, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-1, 2, (rows, 3)).astype(float)
    labels = rng.integers(NO_CLASS, classes, rows)
    names = ZeroShot(["a"] * classes, rng.normal(size=(classes, 3)), np.ones((1, 3)), 100)
    groups = rng.integers(3, size=rows)
    found = suggest_labels(Pool(x, labels, classes, groups, groups, names if named else None))
    assert ((found.confidence > 0) & (found.confidence <= 1 + 1e-6) & (found.margin >= 0)).all()
    assert (found.label == labels)[labels != UNLABELLED].all()
    assert sorted(review_order(found, groups)) == list(range(rows))


@pytest.mark.slow
@pytest.mark.data
def test_real_embeddings_beat_zero_shot_are_calibrated_and_survive_useless_names(data):
    stored = np.load(data / "siglip2-base/cars.npz")
    some = stored["label"] < 40
    x, truth, text = stored["image"][some], stored["label"][some], stored["text"][:40]
    alone, nouns = np.arange(len(x)), np.load(data / "siglip2-base/nouns.npz")
    words = nouns["text"][np.isin(nouns["class_names"], everyday_words())]

    def run(text, labels):
        names = ZeroShot([""] * 40, text, words, 112)
        found = suggest_labels(Pool(x, labels, 40, alone, 0 * alone, names))
        rest = labels == UNLABELLED
        return np.mean((found.label == truth)[rest]), found.confidence[rest].mean()

    plain = np.mean((x.astype("f4") @ text.astype("f4").T).argmax(1) == truth)
    accuracy, confidence = run(text, np.full(len(x), UNLABELLED))
    assert accuracy > plain + 0.01
    assert confidence == pytest.approx(accuracy, abs=0.05)
    assert run(text[::-1], np.where(alone % 10 == 0, truth, UNLABELLED))[0] > plain - 0.03


@pytest.mark.slow
def test_the_manual_s_loop_runs(configure, tiny_clip, tiny_words, command):
    """Its commands, with the truth given in place of each review, and then its Python."""
    page = manual.ROOT / "docs/camit.md"
    first_photos, more_photos, *_ = manual.blocks(page, "sh")
    write_photos(Path("photos/2020"), NAMES, 25)
    for path in list(write_photos(Path("more-photos"), NAMES, 1, seed=1).glob("*/*")):
        Path(path.parent, "2021").mkdir()
        path.rename(path.parent / "2021" / path.name)
    Path("names.txt").write_text("\n".join(NAMES))

    def ask(path):
        return next(name for name in NAMES if name in Path(path).parts[-3:])

    def review():
        rows = [row for row in camit.read_rows("ds") if not row["label"]]
        with open_catalog("ds") as catalog:
            audit = audit_of_offer(catalog)
        wanted = audit.waiting if audit else [row["box"] for row in rows[-4:]]
        camit.give_verdicts("ds", {r["box"]: ask(r["path"]) for r in rows if r["box"] in wanted})

    configure(encoder=str(tiny_clip))
    for words in manual.commands(first_photos + more_photos):
        review() if words[1] == "review" else command(*words)
    labelled = [row for row in camit.read_rows("ds") if row["label"]]
    assert camit.Model.load("model.npz").classifier.count_ == len(labelled) > 60
    assert all(row["label"] == ask(row["path"]) for row in labelled)

    shutil.rmtree("ds")
    configure(encoder=str(tiny_clip))
    scope = {"ask": ask}
    exec(manual.blocks(page, "python")[0], scope)
    assert [answer.closest for answer in scope["answers"]] == sorted(NAMES)


@pytest.mark.hub
@pytest.mark.data
def test_the_default_encoder_with_its_real_weights(hub, data, sql):
    hub(SIGLIP)
    photos = [min(data.glob(f"cars/photos/{name}/2015/*")) for name in ("911", "Cayenne")]
    photos.append(min(data.glob("unknown/flowers/**/*.jp*g")))
    Path("m.csv").write_text("path,year\n" + "".join(f"{path},2015\n" for path in photos))
    camit.import_photos("ds", "m.csv")
    names = ["Porsche 911", "Porsche Cayenne"]
    found = camit.suggest("ds", classes=names).results
    assert [crop["label"] for crop in found] == [*names, "none of these"]
    camit.build("ds", stages=["content"])
    assert max(sql("SELECT content FROM boxes WHERE id < 3")) < 0.8


@pytest.mark.data
def test_the_confidence_is_honest_with_a_few_labels_of_every_class(data):
    file, rng = np.load(data / "clip-vit-b-32/dtd.npz"), np.random.default_rng(0)
    truth, labels = file["label"], np.full(len(file["label"]), -1)
    for label in range(classes := truth.max() + 1):
        labels[rng.permutation(np.flatnonzero(truth == label))[:5]] = label
    found = suggest_labels(Pool(file["image"], labels, classes, np.arange(len(truth)), 0 * truth))
    right = (found.label == truth)[labels < 0]
    assert found.confidence[labels < 0].mean() == pytest.approx(right.mean(), abs=0.08)
