"""Writes a model as one ONNX file, from pixels to class probabilities and the score for "new"."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._shared.errors import InputError, first_line
from .._shared.state import atomic_write
from .._shared.vision.encoder import Encoder
from ..extras import need
from .answers import is_new, judge_alone
from .learner import Learner

OUTPUTS = ("probabilities", "new_score", "is_new")
_MOST_BYTES = 2**31  # of one protobuf message


class _Whole(nn.Module):
    """Maps pixels (N, size, size, 3) to the `OUTPUTS`."""

    def __init__(self, encoder: Encoder, learner: Learner) -> None:
        super().__init__()
        self.encoder, self.learner = encoder, learner
        self.precision = learner.classifier.precision()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self.encoder(pixels.permute(0, 3, 1, 2))
        probabilities, new_score, _ = judge_alone(self.learner, x, self.precision)
        return probabilities, new_score, is_new(self.learner, probabilities, new_score)


def write_onnx(encoder: Encoder, learner: Learner, about: dict[str, Any], path: Path) -> None:
    """Both must be on the CPU. Each value of `about` goes into the metadata as JSON."""
    need("onnxscript", "onnx")
    whole = _Whole(encoder, learner).eval()
    tensors = [
        *encoder.backend.image_tower().parameters(),
        whole.precision,
        learner.classifier.anchors_,
    ]
    if 4 * sum(tensor.numel() for tensor in tensors) >= _MOST_BYTES:
        raise InputError("One ONNX file holds under 2 GB. Fit with a smaller encoder or budget.")
    example = torch.zeros(2, encoder.size, encoder.size, 3, dtype=torch.uint8)
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about the exporter's own code
            program = torch.onnx.export(
                whole,
                (example,),
                input_names=["pixels"],
                output_names=OUTPUTS,
                dynamic_shapes=({0: "photos"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = first_line(error.__cause__ or error)
        raise InputError(f"{encoder.name} does not convert to ONNX ({reason}).") from error
    assert program
    program.model.metadata_props.update({key: json.dumps(value) for key, value in about.items()})
    with atomic_write(path) as file:
        file.write(program.model_proto.SerializeToString())
