"""The default encoder, with its real weights."""

import json
from pathlib import Path

import manual
import numpy as np
import pytest
from labels_file import read

import costa
from costa._shared.vision.embedder import Embedder
from costa.demo import write_named_photos
from costa.inputs.encoders import DINO, SIGLIP
from costa.inputs.vocabulary import Vocabulary
from costa.maths import unit

pytestmark = pytest.mark.hub
SPECIES = ["014.Indigo_Bunting", "087.Mallard", "188.Pileated_Woodpecker"]


@pytest.fixture(autouse=True)
def _one_cache(_own_folders, hub, tmp_path_factory, monkeypatch):
    hub(SIGLIP)
    monkeypatch.setenv("SHIFTKIT_CACHE", str(tmp_path_factory.getbasetemp() / "siglip-cache"))


def first(folder):
    return min(path for path in folder.rglob("*.*"))


def test_text_is_prepared_as_it_was_trained_and_the_weights_are_known_under_any_path():
    Path("my model").symlink_to(Embedder(SIGLIP).checkpoint.folder)
    embedder = Embedder("my model", device="cpu")
    upper, lower, last = unit(embedder.embed_text(["A Cat", "a cat", "a photo of a zebra."]))
    np.testing.assert_allclose(upper, lower, atol=1e-6)
    assert embedder.logit_scale == pytest.approx(112.67, abs=0.01)
    words, text = Vocabulary(embedder).at_hand()
    assert len(words) == len(text) > 2000
    assert text[words.index("zebra")] @ last > 0.999


@pytest.mark.data
def test_broad_and_fine_names_on_real_photos_together_and_alone(data, hub):
    hub(DINO)
    birds = [first(data / "birds/stream" / name) for name in SPECIES]
    car, flower, scene = (
        first(data / p) for p in ("cars/photos", "unknown/flowers", "unknown/scenes")
    )
    photos = [*birds, car, flower, scene]
    for names, expected in (
        (["Bird", "Car", "Flower"], ["Bird"] * 3 + ["Car", "Flower", "unknown"]),
        (SPECIES, SPECIES + ["unknown"] * 3),
    ):
        together = costa.Classifier(names).classify(photos)
        assert [answer.label for answer in together] == expected
        alone = [costa.Classifier(names).classify(photo)[0] for photo in photos]
        assert [answer.label for answer in alone] == expected
    assert all(answer.suggestion for answer in alone[3:])


@pytest.mark.data
def test_look_alikes_are_rejected_and_a_clean_stream_is_kept(data, command):
    birds = data / "siglip2-base/birds.npz"
    run = ["costa", "run", "--id", birds, "--encoder", SIGLIP, "--ood", "near", "--json", "r.json"]
    command(*run, "--method", "neglabel", "--method", "costa-plus", "--second-pass")
    peer, ours = json.loads(Path("r.json").read_text())["results"]
    assert ours["acc_h"] > max(0.75, peer["acc_h"])
    command("costa", "classify", birds, "--encoder", SIGLIP, "--second-pass")
    given = np.load(birds)
    truth = given["class_names"][given["label"]]
    assert np.mean([row["label"] for row in read()] == truth.astype(str)) > 0.81  # zero-shot: 0.748


@pytest.fixture
def walk(hub):
    """The manual's page, with a flower, a pagoda and a portrait in ``photos``."""
    hub(DINO)
    write_named_photos(Path())
    for photo in sorted(Path("photos").iterdir())[3:]:
        photo.unlink()
    return manual.ROOT / "docs/costa-classify.md"


def test_the_manual_s_walk_in_python(walk):
    exec(manual.blocks(walk, "python")[0], {})
    assert [row["label"] for row in read()] == ["flower", "pagoda", "portrait"]
    assert Path("sorted/portrait/IMG_0002.jpg").exists()


def test_the_manual_s_walk_by_commands(walk, command):
    first, _, second = manual.examples(walk)
    command(*first)
    assert [row["label"] for row in read()] == ["flower", "pagoda", "unknown"]
    Path("corrections.csv").write_text("item,label\nphotos/IMG_0002.jpg,portrait\n")
    command(*second)
    assert Path("sorted/portrait/IMG_0002.jpg").exists()
    assert "pagoda" in Path("photos/IMG_0001.jpg.xmp").read_text()


def test_the_fast_paths_match_transformers_in_float32(hub, tmp_path):
    import torch
    from sklearn.datasets import load_sample_images
    from transformers import AutoModel, AutoTokenizer

    texts = ["a photo of a Red Fox.", "Élan  日本 🦊", "very " * 100 + "long"]
    embedder = Embedder(SIGLIP, cache=tmp_path / "empty")
    folder = embedder.checkpoint.folder
    tokens = AutoTokenizer.from_pretrained(folder)(
        [text.lower() for text in texts], padding="max_length", max_length=64, truncation=True
    ).input_ids
    assert embedder.encoder.tokenize(texts).tolist() == tokens
    pixels = np.stack([x[:224, :224].transpose(2, 0, 1) for x in load_sample_images().images])
    with torch.no_grad():
        model = AutoModel.from_pretrained(folder)
        plain = model(torch.tensor(tokens), torch.tensor(pixels) / 127.5 - 1)
    np.testing.assert_allclose(unit(embedder.embed_text(texts)), plain.text_embeds, atol=1e-4)
    cosines = (unit(embedder.encoder.encode(pixels)) * plain.image_embeds.numpy()).sum(1)
    assert cosines.min() > 0.9995
