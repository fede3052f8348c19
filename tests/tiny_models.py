"""Real architectures at toy size, and the coloured shapes that they are trained on."""

import json

import numpy as np
import torch
from PIL import Image, ImageDraw

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 190, 60),
    "blue": (40, 60, 230),
    "yellow": (235, 220, 40),
}
SIDE = 32


def draw(name, rng):
    """A disc of the named colour; any other name gives grey stripes, the unknown kind."""
    image = Image.fromarray(rng.integers(100, 140, (SIDE, SIDE, 3), np.uint8))
    pen = ImageDraw.Draw(image)
    if name in COLOURS:
        colour = np.clip(COLOURS[name] + rng.integers(-25, 25, 3), 0, 255)
        pen.circle(
            rng.integers(12, 20, 2).tolist(), int(rng.integers(9, 13)), tuple(colour.tolist())
        )
    else:
        for y in range(int(rng.integers(4)), SIDE, 6):
            pen.line([(0, y), (SIDE, y)], "white" if y % 4 else "black", 2)
    return image


def write_photos(folder, names, count, seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            draw(name, rng).save(folder / name / f"{i}.png")
    return folder


def train_clip(folder):
    """An open_clip folder whose model has learned to match the shapes with their names."""
    import open_clip
    from safetensors.torch import save_file

    config = {
        "embed_dim": 16,
        "quick_gelu": True,
        "vision_cfg": {
            "image_size": SIDE,
            "layers": 1,
            "width": 32,
            "head_width": 16,
            "patch_size": 8,
        },
        "text_cfg": {
            "context_length": 12,
            "vocab_size": 49408,
            "width": 16,
            "heads": 2,
            "layers": 1,
        },
    }
    preprocess = {"mean": [0.5] * 3, "std": [0.5] * 3}
    (folder / "open_clip_config.json").write_text(
        json.dumps({"model_cfg": config, "preprocess_cfg": preprocess})
    )
    torch.manual_seed(0)
    model, rng = open_clip.CLIP(**config), np.random.default_rng(0)
    names = [*COLOURS, "stripes"]
    tokens = open_clip.tokenize([f"a photo of a {name}." for name in names], 12)
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(120):
        pixels = torch.tensor(np.stack([draw(name, rng) for name in names * 3])).permute(0, 3, 1, 2)
        images = model.encode_image(pixels / 127.5 - 1, normalize=True)
        logits = 30 * images @ model.encode_text(tokens, normalize=True).T
        loss = torch.nn.functional.cross_entropy(
            logits, torch.arange(5).repeat(3), label_smoothing=0.01
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder


def save_dino(folder, seed=0):
    """A transformers folder with random weights, which still keep colours and outlines apart."""
    import transformers

    torch.manual_seed(seed)
    config = transformers.Dinov2Config(
        hidden_size=48, num_hidden_layers=2, num_attention_heads=2, image_size=SIDE, patch_size=8
    )
    model = transformers.Dinov2Model(config)
    with torch.no_grad():  # or the class token drowns what it reads from the image
        model.embeddings.cls_token.zero_()
    model.save_pretrained(folder)
    size = {"size": {"shortest_edge": SIDE}, "crop_size": {"height": SIDE, "width": SIDE}}
    transformers.BitImageProcessor(**size).save_pretrained(folder)
    return folder
