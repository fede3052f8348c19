"""open_clip, transformers and timm models behind one small interface."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn


class Backend(nn.Module):
    """Maps normalised pixels (N, 3, size, size) to embeddings (N, D)."""

    size: int
    mean: Sequence[float]
    std: Sequence[float]
    squash: bool  # trained on images stretched to a square, not cropped to one
    has_text: bool = False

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


class OpenClip(Backend):
    has_text = True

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
        self._tokenizer = open_clip.get_tokenizer(self._name)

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
        if self.has_text:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )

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


BACKENDS = {"open_clip": OpenClip, "transformers": Transformers, "timm": Timm}
