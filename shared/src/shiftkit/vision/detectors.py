"""Object detectors behind one interface: any of transformers', or Ultralytics' YOLO11."""

import os
import re
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from PIL import Image
from torchvision.ops import nms

from ..errors import InputError, choose
from .cache import cache_home
from .checkpoint import locate, model_folder
from .cpu import FastKernels, speed_up_backbone
from .device import pick_device
from .loader import batched
from .pretrained import load_pretrained

_YOLO = re.compile(r"yolo11[nsmlx]|.*\.pt")
_FIX = "Name another detector, or a folder that holds one."
# Of two boxes that overlap more than this, only the surer is kept.
_OVERLAP = 0.7
# DETR enlarges to 800 pixels, but was trained from 480 up; a small photo gains nothing beyond.
_ENLARGED = 480


class Detection(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    kind: str
    score: float


class Network(Protocol):
    names: dict[int, str]

    def __call__(self, images: Sequence[Image.Image]) -> list[torch.Tensor]:
        """For images of one size, rows (n, 6) of corners, score and class."""


class Transformers:
    def __init__(self, name: str, least_score: float, device: str) -> None:
        self.least_score = least_score
        self.model, self.processor = load_pretrained(
            "AutoModelForObjectDetection", "AutoImageProcessor", name, device, _FIX
        )
        self.names = self.model.config.id2label
        if backbone := getattr(self.model.base_model, "backbone", None):
            speed_up_backbone(backbone)

    def inputs(self, images: Sequence[Image.Image]) -> Any:
        size = {key: value for key, value in dict(self.processor.size).items() if value}
        if "shortest_edge" in size:
            size["shortest_edge"] = min(size["shortest_edge"], max(min(images[0].size), _ENLARGED))
        return self.processor(
            list(images), size=size, return_tensors="pt", input_data_format="channels_first"
        ).to(self.model.device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> list[torch.Tensor]:
        inputs = self.inputs(images)
        with FastKernels():
            outputs = self.model(**inputs)
        found = self.processor.post_process_object_detection(
            outputs,
            threshold=self.least_score,
            target_sizes=[i.size[::-1] for i in images],
        )
        return [torch.column_stack([f["boxes"], f["scores"], f["labels"]]).cpu() for f in found]


class Yolo:
    """Ultralytics is AGPL-3.0. Its analytics and installs are off, and so is free unpickling."""

    def __init__(self, name: str, least_score: float, device: str) -> None:
        self.least_score = least_score
        home = cache_home() / "ultralytics"
        home.mkdir(parents=True, exist_ok=True)
        # Settings of its own, so that turning analytics off does not touch the user's.
        os.environ.update(
            YOLO_CONFIG_DIR=str(home),
            YOLO_AUTOINSTALL="false",
            YOLO_OFFLINE="true",
            YOLO_VERBOSE="false",
            ULTRALYTICS_SAFE_LOAD="true",
        )
        if find_spec("ultralytics") is None:
            raise InputError("YOLO needs Ultralytics, which is AGPL-3.0: pip install ultralytics")
        ultralytics: Any = import_module("ultralytics")
        if not getattr(ultralytics.utils, "SAFE_LOAD", False):
            raise InputError(
                "Ultralytics would run code from the weights. "
                "Upgrade it, and do not import it before this package does."
            )
        ultralytics.settings.update({"sync": False})
        try:
            weights = Path(name) if name.endswith(".pt") else home / f"{name}.pt"
            if not weights.exists() and not name.endswith(".pt"):
                # Once only: left to itself, it retries for minutes where there is no network.
                ultralytics.utils.downloads.attempt_download_asset(weights, retry=0)
            self.model = ultralytics.YOLO(weights.resolve(strict=True))
        except Exception as error:  # its downloader and loader have many ways to fail
            raise InputError(
                f"Cannot load {name} ({type(error).__name__}). Give the path of its .pt file."
            ) from error
        self.names = self.model.names
        self.device = pick_device(device)

    def __call__(self, images: Sequence[Image.Image]) -> list[torch.Tensor]:
        found = self.model.predict(
            list(images), conf=self.least_score, device=self.device, verbose=False
        )
        return [result.boxes.data.cpu() for result in found]


class Detector:
    """Finds the classes in `labels`, or all that it knows if that is None; the likeliest first."""

    def __init__(
        self, model: str, labels: Sequence[str] | None, *, least_score: float, device: str
    ) -> None:
        kind = Yolo if _YOLO.fullmatch(model) else Transformers
        self.network: Network = kind(model, least_score, device)
        ids = {name: key for key, name in self.network.names.items()}
        wanted = ids if labels is None else labels
        self.wanted = torch.tensor([choose(ids, name, "detector class") for name in wanted])
        self.at_once = 1 if pick_device(device).type == "cpu" else 8

    def __call__(self, images: Sequence[Image.Image]) -> list[list[Detection]]:
        found: dict[int, list[Detection]] = {}
        for size in {image.size for image in images}:  # apart, since padding changes the result
            same = [i for i, image in enumerate(images) if image.size == size]
            for part in batched(same, self.at_once):
                for i, rows in zip(part, self.network([images[i] for i in part]), strict=True):
                    found[i] = self._clean(rows, size)
        return [found[i] for i in range(len(images))]

    def _clean(self, rows: torch.Tensor, size: tuple[int, int]) -> list[Detection]:
        rows = rows[torch.isin(rows[:, 5].long(), self.wanted)].float()
        rows[:, :4] = rows[:, :4].clamp(min=0).minimum(torch.tensor(2 * size))
        rows = rows[(rows[:, 2:4] - rows[:, :2]).min(1).values >= 1]
        # Across classes, because one vehicle can be found as both a car and a truck.
        kept = rows[nms(rows[:, :4], rows[:, 4], _OVERLAP)].tolist()
        return [
            Detection(
                round(x1, 1),
                round(y1, 1),
                round(x2, 1),
                round(y2, 1),
                self.network.names[int(kind)],
                round(score, 4),
            )
            for x1, y1, x2, y2, score, kind in kept
        ]


def fingerprint(model: str) -> str:
    """Equal for two names of the same weights."""
    if _YOLO.fullmatch(model):
        return locate(model).fingerprint if Path(model).is_file() else model
    return locate(str(model_folder(model, _FIX))).fingerprint
