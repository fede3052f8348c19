import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_models import COLOURS, draw, save_dino, write_photos

from shiftkit.errors import InputError
from shiftkit.vision.cache import EmbeddingCache
from shiftkit.vision.device import pick_device
from shiftkit.vision.embedder import Embedder
from shiftkit.vision.images import UnreadableImage

IMAGES = [draw(name, np.random.default_rng(0)) for name in COLOURS]


def embed(model, images=IMAGES, **options):
    return np.stack(list(Embedder(model, **options).embed(images)))


def test_open_clip_matches_its_own_pipeline_and_has_learned(tiny_clip):
    import open_clip

    model, _, prepare = open_clip.create_model_and_transforms(f"local-dir:{tiny_clip}")
    expected = model.eval().encode_image(torch.stack([prepare(image) for image in IMAGES]))
    np.testing.assert_allclose(embed(tiny_clip), expected.detach(), atol=1e-4)
    text = Embedder(tiny_clip).embed_text([f"a photo of a {name}." for name in COLOURS])
    cosines = embed(tiny_clip) @ (text / np.linalg.norm(text, axis=1, keepdims=True)).T
    assert cosines.argmax(1).tolist() == [0, 1, 2, 3]


def test_transformers_matches_its_own_pipeline(tiny_dino):
    import transformers

    inputs = transformers.AutoImageProcessor.from_pretrained(tiny_dino)(IMAGES, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(tiny_dino)(**inputs).last_hidden_state[:, 0]
    np.testing.assert_allclose(embed(tiny_dino), expected.detach(), atol=1e-4)
    assert not np.allclose(embed(tiny_dino, resolution=48), expected.detach(), atol=1e-4)


def test_a_classifier_checkpoint_never_goes_through_a_random_pooler():
    import transformers

    config = transformers.ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32, patch_size=8
    )
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    model.save_pretrained("vit")
    processor.save_pretrained("vit")
    expected = model.vit(**processor(IMAGES, return_tensors="pt")).last_hidden_state[:, 0]
    np.testing.assert_allclose(embed("vit"), expected.detach(), atol=1e-4)


def test_timm_matches_its_own_pipeline():
    import timm

    overlay = {"input_size": (3, 32, 32), "crop_pct": 1.0}
    model = timm.create_model("test_resnet", pretrained_cfg_overlay=overlay).eval()
    timm.models._hub.save_for_hf(model, "timm", safe_serialization=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    features = model.forward_features(torch.stack([prepare(image) for image in IMAGES]))
    expected = model.forward_head(features, pre_logits=True)
    np.testing.assert_allclose(embed("timm"), expected.detach(), atol=1e-4)


def test_the_cache_goes_by_content_and_weights_and_spares_the_model(tiny_dino):
    paths = sorted(write_photos(Path("a"), ["red"], 40).rglob("*.png"))
    first = embed(tiny_dino, paths)
    shutil.copytree("a", "b")
    Path("bad.png").write_text("not an image")
    again = Embedder(tiny_dino)
    *vectors, bad = again.embed([*sorted(Path("b").rglob("*.png")), "bad.png"])
    np.testing.assert_array_equal(vectors, first)
    assert isinstance(bad, UnreadableImage)
    assert again._encoder is None
    assert not np.allclose(embed(save_dino(Path("other"), seed=1), paths), first)


def test_a_torn_or_damaged_record_is_a_miss_and_writers_share():
    keys, vectors = [bytes([i]) * 16 for i in range(4)], np.arange(16, dtype="f4").reshape(4, 4)
    EmbeddingCache(Path("c")).put(keys[:3], vectors[:3])
    (file,) = Path("c").iterdir()
    data = bytearray(file.read_bytes()[:-3])
    data[25] ^= 1
    file.write_bytes(data)
    EmbeddingCache(Path("c")).put(keys[3:], vectors[3:])
    reader = EmbeddingCache(Path("c"))
    reader.refresh()
    assert [key in reader for key in keys] == [False, True, False, True]
    np.testing.assert_array_equal(reader.get(keys[1]), vectors[1])


def test_a_model_that_cannot_be_downloaded_names_the_ways_on(monkeypatch):
    import huggingface_hub

    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "model_info", offline)
    with pytest.raises(InputError, match=r"no route.*local folder.*another encoder"):
        embed("nobody/nothing")
    with pytest.raises(InputError, match="not a model folder"):
        embed(".")


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device("auto").type == expected
    with pytest.raises(InputError, match="no cuda:99"):
        pick_device("cuda:99")


@pytest.mark.cuda
def test_mixed_precision_agrees_with_the_cpu(tiny_dino):
    on_gpu = embed(tiny_dino, device="cuda", cache=Path("gpu"))
    np.testing.assert_allclose(on_gpu, embed(tiny_dino, device="cpu"), atol=0.03)


@pytest.mark.hub
def test_real_clip_names_colours_and_uses_quick_gelu(hub):
    embedder = Embedder(hub("ViT-B-16:openai"))
    text = embedder.embed_text([f"a {name} circle" for name in COLOURS])
    cosines = np.stack(list(embedder.embed(IMAGES))) @ text.T / np.linalg.norm(text, axis=1)
    assert cosines.argmax(1).tolist() == [0, 1, 2, 3]
    assert "QuickGELU" in repr(embedder.encoder)
