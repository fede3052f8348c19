import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from tiny_models import COLOURS, draw, save_dino, write_photos

from shiftkit.errors import InputError
from shiftkit.vision.cache import EmbeddingCache
from shiftkit.vision.device import pick_device
from shiftkit.vision.embedder import Embedder, embed_images
from shiftkit.vision.images import Crop, UnreadableImage, box_of
from shiftkit.vision.pixels import decode_for_model, square

IMAGES = [draw(name, np.random.default_rng(0)) for name in COLOURS]


def embed(model, images=IMAGES, device="cpu", **options):
    return np.stack(list(Embedder(model, device=device, **options).embed(images)))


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
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))  # the trial on the GPU
    assert pick_device("auto").type == expected
    with pytest.raises(InputError, match="no cuda:99"):
        pick_device("cuda:99")


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["tiny_dino", "tiny_clip"])
def test_overlapped_half_precision_batches_agree_with_the_cpu(model, request):
    model, rng = request.getfixturevalue(model), np.random.default_rng(0)
    images = [draw(name, rng) for name in list(COLOURS) * 200]  # several batches
    on_gpu = embed(model, images, device="cuda", cache=Path("gpu"))
    np.testing.assert_allclose(on_gpu, embed(model, images), atol=0.03)


@pytest.mark.hub
def test_real_clip_names_colours_and_uses_quick_gelu(hub):
    embedder = Embedder(hub("ViT-B-16:openai"))
    prompts = [f"a photo of a {name} circle." for name in COLOURS]
    cosines = cosine(np.stack(list(embedder.embed(IMAGES)))[:, None], embedder.embed_text(prompts))
    assert cosines.diagonal().mean() > cosines.mean()
    assert "QuickGELU" in repr(embedder.encoder)


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_fast_path_gives_pillow_s_pixels(orientation, mode, squash):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(load_sample_image("china.jpg")).convert(mode).save("a.jpg", exif=exif)
    decoded = decode_for_model("a.jpg", Path("a.jpg").read_bytes(), min_side=128)
    assert isinstance(decoded, np.ndarray) == (mode != "CMYK")
    upright = ImageOps.exif_transpose(Image.open("a.jpg")).convert("RGB")
    expected = np.array((Image.Image.resize if squash else ImageOps.fit)(upright, (64, 64)), float)
    assert np.abs(square(decoded, 64, squash=squash) - expected).mean() < 2  # of 255


def test_a_box_keeps_its_ends_unless_a_saved_state_cropped_them(tiny_clip, tiny_dino):
    photo = Image.fromarray(load_sample_image("china.jpg"))
    photo.save("a.png")
    corners = (40, 100, 520, 260)
    part, boxes = photo.crop(corners), [Crop(Path("a.png"), corners), box_of(photo, corners)]
    for model, frame in [
        (tiny_clip, lambda shape: ImageOps.pad(part, shape, color="gray")),
        (tiny_dino, part.resize),
    ]:
        embedder = Embedder(model)
        whole, cropped = embed(model, [frame([embedder.encoder.size] * 2), part])
        assert not np.allclose(whole, cropped, atol=1e-2)
        np.testing.assert_allclose(list(embedder.embed(boxes)), [whole] * 2, atol=1e-4)
        embedder.whole_boxes = False  # with the other framing in the cache
        np.testing.assert_allclose(list(embedder.embed(boxes)), [cropped] * 2, atol=1e-4)


def test_two_encoders_read_each_file_once_and_a_cut_jpeg_is_named(
    tiny_dino, tiny_clip, monkeypatch
):
    paths = [Path(f"{i}.jpg") for i in range(70)]
    for path in paths:
        Image.effect_noise((64, 48), 50).convert("RGB").save(path)
    paths[40].write_bytes(paths[40].read_bytes()[:900])
    alone = embed(tiny_clip, paths[:40:3], cache=Path("alone"))
    embedders = [Embedder(model, device="cpu") for model in (tiny_dino, tiny_clip)]
    list(embedders[0].embed(paths[::2]))  # so that hits and misses are mixed
    reads, read = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.append(path) or read(path))
    results = list(embed_images(embedders, paths))
    assert sorted(path for path in reads if path.suffix == ".jpg") == sorted(paths)
    assert "truncated" in results.pop(40).reason
    assert [result.source for result in results] == paths[:40] + paths[41:]
    np.testing.assert_allclose([r.vectors[1] for r in results[:40:3]], alone, atol=1e-4)


def test_compacting_keeps_every_vector_also_for_a_run_that_is_going():
    keys, vectors = [bytes([i]) * 16 for i in range(40)], np.arange(160, dtype="f4").reshape(40, 4)
    for i in range(39):
        (going := EmbeddingCache(Path("c"))).put([keys[i], keys[0]], vectors[[i, 0]])
    going.refresh()
    EmbeddingCache(Path("c")).compact()
    assert [file.stat().st_size for file in Path("c").iterdir()] == [39 * (20 + 16)]
    going.put(keys[39:], vectors[39:])
    np.testing.assert_array_equal([going.get(key) for key in keys], vectors)


def test_bfloat16_is_used_where_it_is_native_unless_float32_is_forced(tiny_dino, monkeypatch):
    exact = embed(tiny_dino, cache=Path("exact"))
    monkeypatch.setattr("shiftkit.vision.cpu.has_native_bfloat16", lambda: True)
    monkeypatch.setattr("shiftkit.vision.cpu.HALF_PRECISION_WEIGHTS", 0)
    half = embed(tiny_dino)
    assert 1e-4 < np.abs(half - exact).max() < 0.1
    monkeypatch.setenv("SHIFTKIT_PRECISION", "float32")
    np.testing.assert_array_equal(embed(tiny_dino), exact)


def test_a_download_that_stopped_is_finished_or_named(tiny_dino, monkeypatch):
    import huggingface_hub as hub

    files, snapshot = [path.name for path in tiny_dino.iterdir()], Path("snapshot").resolve()
    shutil.copytree(tiny_dino, snapshot, ignore=shutil.ignore_patterns("preprocessor*"))
    siblings = [SimpleNamespace(rfilename=name) for name in files]
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: str(snapshot / "config.json"))
    monkeypatch.setattr(hub, "model_info", lambda *_, **__: SimpleNamespace(siblings=siblings))
    monkeypatch.setattr(
        hub,
        "snapshot_download",
        lambda *_, **__: shutil.copytree(tiny_dino, snapshot, dirs_exist_ok=True),
    )
    np.testing.assert_array_equal(embed("some/model"), embed(tiny_dino))
    Path(snapshot, "model.safetensors").rename(snapshot / "model.safetensors-01-of-02.safetensors")
    shutil.copytree(snapshot, "copy")
    with pytest.raises(InputError, match=r"lacks model\.safetensors-02-of-02"):
        embed("copy")


def test_gradients_get_the_weights_in_float32_and_no_second_copy(tiny_dino, monkeypatch):
    import torch

    exact = list(Embedder(tiny_dino).encoder.parameters())
    monkeypatch.setattr("shiftkit.vision.cpu.has_native_bfloat16", lambda: True)
    monkeypatch.setattr("shiftkit.vision.cpu.HALF_PRECISION_WEIGHTS", 0)
    embedder = Embedder(tiny_dino, device="cpu")
    assert next(embedder.encoder.parameters()).dtype == torch.bfloat16
    assert all(map(torch.equal, embedder.exact_encoder.parameters(), exact))
    assert embedder.encoder is embedder.exact_encoder


@pytest.mark.parametrize("rows", [1, 3, 11])
def test_cores_share_the_rows_and_onednn_gives_the_same_products(rows, monkeypatch):
    import torch

    from shiftkit.vision import cpu

    monkeypatch.setattr(cpu, "_onednn_is_faster", torch.backends.mkldnn.is_available)
    layer, x, before = torch.nn.Linear(8, 5), torch.randn(rows, 6, 8), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        torch.testing.assert_close(cpu.on_all_cores(layer, x), layer(x))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_gpu_that_this_pytorch_cannot_run_is_passed_over_with_the_cause(monkeypatch):
    import torch

    from shiftkit.vision.device import pick_device

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.warns(UserWarning, match="on the CPU.*no kernel image"):
        assert pick_device().type == "cpu"
    with pytest.raises(InputError, match="no kernel image"):
        pick_device("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    with pytest.warns(UserWarning, match=r"no CUDA.*pytorch\.org"):
        assert pick_device().type == "cpu"
