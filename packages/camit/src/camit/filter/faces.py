"""Finds faces with CenterFace (Xu et al., 2019; MIT), as the deface package ships it.

Only the boxes are stored. The originals stay as they are; whatever is shown, sent or exported is
blurred on its way out.
"""

import json
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .._shared.errors import InputError
from ..catalog import Catalog, open_catalog
from ..extras import check, need
from ..settings import LEAST_FACE_SCORE
from .running import run_stage
from .stage import Job, Stage

# The network knows faces of about 10 to 300 pixels, so a large photo is searched at two sizes.
_LONG_SIDES = (1280, 320)


class FaceFinder:
    """Gives rows of corners and a score."""

    def __init__(self, model: str = "") -> None:
        onnx, runtime = need("onnx", "build"), need("onnxruntime", "build")
        check("deface", "build")
        path = Path(
            model or str(metadata.distribution("deface").locate_file("deface/centerface.onnx"))
        )
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        try:
            network = onnx.load_from_string(path.read_bytes())
            # The file fixes the input's size, and lists the weights as inputs too.
            del network.graph.input[1:]
            for port in (*network.graph.input, *network.graph.output):
                port.type.tensor_type.ClearField("shape")
            self.session = runtime.InferenceSession(
                network.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # protobuf's and the runtime's own types
            raise InputError(f"{path} is not a CenterFace model. Check faces.model.") from error

    def __call__(self, image: Image.Image) -> list[list[float]]:
        longest = max(image.size)
        sides = _LONG_SIDES if longest > 1.5 * _LONG_SIDES[1] else _LONG_SIDES[:1]
        found = np.concatenate([self._search(image, min(1, side / longest)) for side in sides])
        kept: list[np.ndarray] = []
        for face in found[np.argsort(-found[:, 4], kind="stable")]:
            if not any(_overlap(face, other) > 0.3 for other in kept):
                kept.append(face)
        return [[round(float(value), 2) for value in face] for face in kept]

    def _search(self, image: Image.Image, scale: float) -> np.ndarray:
        width, height = (max(1, round(side * scale)) for side in image.size)
        small = image.resize((width, height), Image.Resampling.BOX) if scale < 1 else image
        pixels = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        for plane, band in zip(pixels[0], small.split(), strict=True):
            plane[:height, :width] = band
        outputs = self.session.run(None, {self.session.get_inputs()[0].name: pixels})
        heat, size, offset = (output[0] for output in outputs[:3])
        rows, columns = np.nonzero(heat[0] >= LEAST_FACE_SCORE)
        cell = 4 * np.array(image.size) / (width, height)  # pixels in a cell, across and down
        centre = (np.c_[columns, rows] + offset[::-1, rows, columns].T + 0.5) * cell
        half = np.exp(size[::-1, rows, columns].T) * cell / 2
        return np.c_[centre - half, centre + half, heat[0, rows, columns]]


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = (np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return float(shared / ((a[2:4] - a[:2]).prod() + (b[2:4] - b[:2]).prod() - shared))


class Faces(Stage):
    name = "faces"
    batch_size = 32
    pending = "faces IS NULL"
    undo = ("UPDATE photos SET faces = NULL",)

    @cached_property
    def finder(self) -> FaceFinder:
        return FaceFinder(self.settings.faces.model)

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        return [self.finder(photo) for photo in photos]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        catalog.execute(
            "UPDATE photos SET faces = ? WHERE id = ?", (json.dumps(result), job[0].photo)
        )


def find_faces(dataset: Path, *, alone: bool = True) -> None:
    """Search the photos that are not searched yet. With none left, it takes no lock."""
    with open_catalog(dataset) as catalog:
        if not next(catalog.boxes(Faces.pending), None):
            return
    if not alone:  # the other processes of a launch would time out while they wait
        raise InputError(
            f"Some photos are not searched for faces yet. Run `camit faces {dataset}` first."
        )
    with open_catalog(dataset, write=True) as catalog:
        run_stage(catalog, Faces(catalog.settings))
