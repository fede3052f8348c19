"""Turns an encoder's name into files on disk, without importing torch.

Knowing the files is enough to look embeddings up, so a run that finds everything in the cache
never loads the model.
"""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..state import check_version

_WAYS_ON = (
    "Pass --encoder a local folder that holds the model, or another encoder "
    "(facebook/dinov2-small serves where classes come from examples)."
)
_HUB_SECONDS = 8
_OPEN_CLIP_CONFIG = "open_clip_config.json"
# Beside the weights of an encoder that was trained here.
TRAINING_FILE, TRAINING_VERSION = "training.json", 1
# In order of preference. All three libraries read .bin files with weights_only=True.
_OPEN_CLIP_WEIGHTS = (r"open_clip_model\.safetensors", r"open_clip_pytorch_model\.bin")
_WEIGHTS = (r"model(-\d+-of-\d+)?\.safetensors", r"pytorch_model(-\d+-of-\d+)?\.bin")
_SIDE_FILES = r"[^/]*\.(json|txt|model|jinja)"


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder or MoCo file, its library, and a hash of its weights and settings."""

    name: str
    folder: Path
    library: str
    fingerprint: str
    resolution: int | None = None  # what it was trained at here, if not the architecture's own


def locate(name: str) -> Checkpoint:
    """Find an encoder: what `model_folder` takes, or a MoCo v3 ``.pth.tar`` file."""
    if (path := Path(name).expanduser()).is_file():
        with path.open("rb") as handle:
            return Checkpoint(
                name, path, "moco", hashlib.file_digest(handle, "sha256").hexdigest()[:24]
            )
    folder = model_folder(name)
    files = [path.name for path in folder.iterdir()]
    config, weights = _model_files(files)
    settings = _read_json(folder / config)
    if config == _OPEN_CLIP_CONFIG:
        library = "open_clip"
    else:
        library = "timm" if "architecture" in settings else "transformers"
    digest = hashlib.sha256()
    for file in (config, *weights, *{"preprocessor_config.json"}.intersection(files)):
        with (folder / file).open("rb") as handle:
            digest.update(hashlib.file_digest(handle, "sha256").digest())
    resolution = training_record(folder).get("resolution")
    return Checkpoint(name, folder, library, digest.hexdigest()[:24], resolution)


def model_folder(name: str, ways_on: str = _WAYS_ON) -> Path:
    """Find a folder, a hub name (``org/model``) or an open_clip pair (``ViT-B-16:openai``)."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return _from_hub(name, ways_on)
    files = [path.name for path in folder.iterdir()]
    if _model_files(files)[1]:
        return folder
    if years := sorted(file for file in files if re.fullmatch(r"\d{4}", file)):
        raise InputError(f"{name} holds an encoder for each year. Name one: {folder / years[-1]}")
    raise InputError(
        f"{name} is not a model folder: it needs config.json or {_OPEN_CLIP_CONFIG} "
        "beside its weights, as save_pretrained writes them."
    )


def training_record(folder: Path) -> dict[str, Any]:
    """How an encoder was trained here; empty for any other."""
    if not (path := folder / TRAINING_FILE).is_file():
        return {}
    record = _read_json(path)
    check_version(path, record.get("version", 1), TRAINING_VERSION)
    return record


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a valid JSON object ({error}).") from None


def _model_files(files: Collection[str]) -> tuple[str, list[str]]:
    """The config and the weights to use, or no weights if these files are not a whole model."""
    for config, patterns in ((_OPEN_CLIP_CONFIG, _OPEN_CLIP_WEIGHTS), ("config.json", _WEIGHTS)):
        for pattern in patterns if config in files else ():
            if weights := sorted(file for file in files if re.fullmatch(pattern, file)):
                return config, weights
    return "", []


def _from_hub(name: str, ways_on: str) -> Path:
    import huggingface_hub as hub

    repo = name.removeprefix("hf-hub:")
    if re.fullmatch(r"[\w.-]{2,}:[\w.-]+", repo):
        repo = _open_clip_repo(repo)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo):
        raise InputError(
            f"The model {name!r} is not a folder, a hub name such as facebook/dinov2-small, "
            "or an open_clip pair such as ViT-B-16:openai."
        )
    try:
        for config in (_OPEN_CLIP_CONFIG, "config.json"):
            if isinstance(cached := hub.try_to_load_from_cache(repo, config), str):
                folder = Path(cached).parent
                if _model_files([path.name for path in folder.iterdir()])[1]:
                    return folder
        info = hub.model_info(repo, timeout=_HUB_SECONDS)
        files = [file.rfilename for file in info.siblings or []]
        config, weights = _model_files(files)
        if not weights:
            raise FileNotFoundError("it has no PyTorch weights")
        side = [file for file in files if re.fullmatch(_SIDE_FILES, file)]
        # The config comes last: its presence marks a finished download.
        for file in weights + sorted(side, key=lambda file: (file == config, "config" in file)):
            path = hub.hf_hub_download(repo, file)
    except Exception as error:  # the hub's client raises its HTTP library's own types
        raise InputError(f"Cannot download {name} ({_reason(error)}). {ways_on}") from error
    return Path(path).parent


def _reason(error: BaseException) -> str:
    for link in (error, error.__cause__):
        if status := getattr(getattr(link, "response", None), "status_code", None):
            return f"the hub answered {status}"
    return str(error).partition("\n")[0][:100] or type(error).__name__


def _open_clip_repo(pair: str) -> str:
    import open_clip

    architecture, tag = pair.split(":")
    repo = open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub")
    if not repo:
        raise InputError(f"open_clip has no weights {pair}. See open_clip.list_pretrained().")
    return "/".join(repo.split("/")[:2])
