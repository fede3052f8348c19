"""open_clip, transformers and timm models behind one small interface."""

import json
import pickle
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backend(nn.Module):
    """Maps normalised pixels (N, 3, size, size) to embeddings (N, D)."""

    size: int
    mean: Sequence[float]
    std: Sequence[float]
    squash: bool  # trained on images stretched to a square, not cropped to one
    has_text: bool = False
    lower_case: bool = False  # whether text must be put in lower case for the tokenizer
    model: Any
    weights_file = "model.safetensors"

    def tokenize(self, texts: list[str]) -> Tensor:
        """Token ids, (N, L)."""
        raise NotImplementedError

    def encode_tokens(self, tokens: Tensor) -> Tensor:
        """Text embeddings, (N, D)."""
        raise NotImplementedError

    def token_embedding(self) -> nn.Module:
        """The layer that looks tokens up; prompt tuning replaces part of its output."""
        raise NotImplementedError

    def image_tower(self) -> nn.Module:
        """The layers that images pass through."""
        return self

    def image_parts(self) -> list[nn.Module]:
        """The image tower, and any layer after it."""
        return [self.image_tower()]

    def save(self, folder: Path) -> None:
        """Write the weights, beside a copy of the original's other files."""
        from safetensors.torch import save_model

        save_model(self.model, str(folder / self.weights_file))


class OpenClip(Backend):
    has_text = True
    weights_file = "open_clip_model.safetensors"

    def __init__(self, folder: Path, resolution: int | None) -> None:
        import open_clip

        super().__init__()
        # The folder's config says whether the weights need QuickGELU, as OpenAI's do.
        self.model = open_clip.create_model(
            f"local-dir:{folder}", force_image_size=resolution, require_pretrained=True
        )
        self._name = f"local-dir:{folder}"
        config = self.model.visual.preprocess_cfg
        self.size = config["size"] if isinstance(config["size"], int) else config["size"][0]
        self.mean, self.std = config["mean"], config["std"]
        self.squash = config["resize_mode"] == "squash"

    @cached_property
    def _tokenizer(self) -> Any:
        import open_clip

        return open_clip.get_tokenizer(self._name)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.encode_image(pixels)

    def tokenize(self, texts: list[str]) -> Tensor:
        return self._tokenizer(texts)

    def encode_tokens(self, tokens: Tensor) -> Tensor:
        return self.model.encode_text(tokens)

    def token_embedding(self) -> nn.Module:
        return getattr(self.model, "text", self.model).token_embedding

    def image_tower(self) -> nn.Module:
        return self.model.visual


class Transformers(Backend):
    def __init__(self, folder: Path, resolution: int | None) -> None:
        import transformers

        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # The weights are mapped from their file, so a tower that is never run is never read.
        self.model, loaded = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
        missing = list(loaded["missing_keys"])
        if untrained := [key for key in missing if "pooler" not in key and "mask_token" not in key]:
            raise ValueError(f"its weights lack {untrained[0]}")
        # A classifier's checkpoint has no pooler, and transformers fills the gap at random.
        self._pooled = not any("pooler" in key for key in missing)
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        config = processor.to_dict()
        cropped = config.get("do_center_crop") and config.get("crop_size")
        shape = dict(cropped or config["size"])
        native = shape.get("height") or shape["shortest_edge"]
        self.size = resolution or native
        self.mean, self.std = config["image_mean"], config["image_std"]
        self.squash = not cropped and bool(shape.get("height"))
        self._options = {"interpolate_pos_encoding": True} if self.size != native else {}
        self.has_text = hasattr(self.model, "get_text_features")
        # SigLIP was trained on lower case, and SigLIP 2's tokenizer leaves that to the caller.
        self.lower_case = self.model.config.model_type.startswith("siglip")
        self._folder = folder

    @cached_property
    def _tokenizer(self) -> Any:
        import transformers

        return transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)

    @cached_property
    def _pieces(self) -> Any:
        """SigLIP 2's tokenizer in its own format, which loads in a tenth of the time."""
        from sentencepiece import SentencePieceProcessor

        file = self._folder / "tokenizer.model"
        return SentencePieceProcessor(model_proto=file.read_bytes()) if file.exists() else None

    def forward(self, pixels: Tensor) -> Tensor:
        run = self.model.get_image_features if self.has_text else self.model
        output = run(pixel_values=pixels, **self._options)
        if isinstance(output, Tensor):
            return output
        if self._pooled and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        return output.last_hidden_state[:, 0]

    def tokenize(self, texts: list[str]) -> Tensor:
        length = self.model.config.text_config.max_position_embeddings
        if self.lower_case:
            texts = [text.lower() for text in texts]
        if self.model.config.model_type == "siglip" and (pieces := self._pieces) is not None:
            rows = ([*ids[: length - 1], pieces.eos_id()] for ids in pieces.encode(texts))
            return torch.tensor([row + [pieces.pad_id()] * (length - len(row)) for row in rows])
        return self._tokenizer(
            texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        ).input_ids

    def encode_tokens(self, tokens: Tensor) -> Tensor:
        output = self.model.get_text_features(input_ids=tokens)
        return output if isinstance(output, Tensor) else output.pooler_output

    def token_embedding(self) -> nn.Module:
        return self.model.text_model.embeddings.token_embedding

    def image_tower(self) -> nn.Module:
        return self.model.vision_model if self.has_text else self.model

    def image_parts(self) -> list[nn.Module]:
        return [self.image_tower(), getattr(self.model, "visual_projection", nn.Identity())]

    def save(self, folder: Path) -> None:
        weights = {
            k: v for k, v in self.model.state_dict().items() if self._pooled or "pooler" not in k
        }
        self.model.save_pretrained(folder, state_dict=weights)


class Timm(Backend):
    def __init__(self, folder: Path, resolution: int | None) -> None:
        import timm

        super().__init__()
        self.model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        config = timm.data.resolve_model_data_config(self.model)
        self.size = resolution or config["input_size"][-1]
        if resolution and hasattr(self.model, "set_input_size"):
            self.model.set_input_size(img_size=(resolution, resolution))
        self.mean, self.std = config["mean"], config["std"]
        self.squash = config.get("crop_mode") == "squash"

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixels)


class Moco(Timm):
    """A checkpoint of the MoCo v3 code, such as CaMiT's authors publish."""

    def __init__(self, file: Path, resolution: int | None) -> None:
        Backend.__init__(self)
        prefix = "base_encoder."
        weights = {
            key.removeprefix(prefix): value
            for key, value in read_moco(file).items()
            if key.startswith(prefix) and ".head." not in key
        }
        if "patch_embed.proj.weight" not in weights:
            raise ValueError("it is not a MoCo v3 checkpoint of a ViT")
        width, _, patch, _ = weights["patch_embed.proj.weight"].shape
        native = patch * round((weights["pos_embed"].shape[1] - 1) ** 0.5)
        depth = sum(key.endswith("attn.qkv.weight") for key in weights)
        # 12 heads at any width. A stock ViT-S has 6, loads these weights, and computes nonsense.
        self.model, self._config = new_vit(native, patch, width, depth, heads=12)
        self.model.load_state_dict(weights)
        self.size, self.squash = resolution or native, False
        self.mean, self.std = IMAGENET_MEAN, IMAGENET_STD
        if resolution:
            self.model.set_input_size(img_size=(resolution, resolution))

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "config.json").write_text(self._config, "utf-8")


def read_moco(file: Path) -> dict[str, Tensor]:
    """The tensors of a MoCo v3 checkpoint. Nothing else in it is unpickled."""
    try:
        saved = torch.load(file, map_location="cpu", weights_only=True)["state_dict"]
    except (pickle.UnpicklingError, KeyError, TypeError, EOFError):
        raise ValueError("it is not a MoCo v3 checkpoint that holds only tensors") from None
    return {key.removeprefix("module."): value for key, value in saved.items()}


def new_vit(size: int, patch: int, width: int, depth: int, heads: int) -> tuple[Any, str]:
    """A timm ViT, and the ``config.json`` that rebuilds it."""
    import timm

    shape = {
        "img_size": size,
        "patch_size": patch,
        "embed_dim": width,
        "depth": depth,
        "num_heads": heads,
    }
    config = {
        "architecture": "vit_small_patch16_224",
        "num_classes": 0,
        "model_args": shape,
        "pretrained_cfg": {
            "input_size": [3, size, size],
            "mean": IMAGENET_MEAN,
            "std": IMAGENET_STD,
            "num_classes": 0,
            "first_conv": "patch_embed.proj",
            "classifier": "head",
        },
    }
    model = timm.create_model(config["architecture"], num_classes=0, **shape)
    return model, json.dumps(config, indent=1)


BACKENDS = {"open_clip": OpenClip, "transformers": Transformers, "timm": Timm, "moco": Moco}
