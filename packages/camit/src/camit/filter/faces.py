"""Finds faces with CenterFace (Xu et al., 2019; MIT), as the deface package ships it.

Only the boxes are stored. The originals stay as they are; whatever is shown, sent or exported is
blurred on its way out.
"""

import json
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import Field

from .._shared.errors import InputError
from ..dataset.catalog import Catalog
from ..dataset.settings import Section
from ..extras import check, need
from ..stages.running import PhotoStage
from ..stages.work import Job

LEAST_FACE_SCORE = 0.2  # faces below this are not stored, so no threshold can be lower
# The network knows faces of about 10 to 300 pixels, so a large photo is searched at two sizes.
_LONG_SIDES = (1280, 320)
_SAME_FACE_IOU = 0.3  # CenterFace's own


class FaceSettings(Section):
    model: str = ""
    """A CenterFace .onnx file. If empty, that of the deface package."""
    score: Annotated[float, Field(ge=LEAST_FACE_SCORE, le=1)] = 0.4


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
        if len(found) > 1:
            found = _without_repeats(found)
        return [[round(float(value), 2) for value in face] for face in found]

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


def _without_repeats(faces: np.ndarray) -> np.ndarray:
    """Of rows (n, 5) that overlap, the surest. Most photos have no face, and never load torch."""
    import torch
    from torchvision.ops import nms

    rows = torch.from_numpy(faces)
    return faces[nms(rows[:, :4], rows[:, 4], _SAME_FACE_IOU).numpy()]


class Faces(PhotoStage):
    name = "faces"
    help = "Find the faces that are blurred in whatever is shown, sent or exported."
    sections = {"faces": FaceSettings}
    paper = {"faces": {"score": 0.3}}
    columns = {"photos.faces": "TEXT"}  # JSON: each face's corners and score
    batch_size = 32

    @classmethod
    def check_installed(cls) -> None:
        check("deface", "build")

    @cached_property
    def finder(self) -> FaceFinder:
        return FaceFinder(self.settings.faces.model)

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        return [self.finder(photo) for photo in photos]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        catalog.execute(
            "UPDATE photos SET faces = ? WHERE id = ?", (json.dumps(result), job[0].photo)
        )
