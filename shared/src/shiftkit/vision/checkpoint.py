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

from ..errors import InputError

_WAYS_ON = (
    "Pass --encoder a local folder that holds the model, or another encoder "
    "(facebook/dinov2-small serves where classes come from examples)."
)
_HUB_SECONDS = 8
_OPEN_CLIP_CONFIG = "open_clip_config.json"
# In order of preference. All three libraries read .bin files with weights_only=True.
_OPEN_CLIP_WEIGHTS = (r"open_clip_model\.safetensors", r"open_clip_pytorch_model\.bin")
_WEIGHTS = (r"model(-\d+-of-\d+)?\.safetensors", r"pytorch_model(-\d+-of-\d+)?\.bin")
_SIDE_FILES = r"[^/]*\.(json|txt|model)"


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder, the library that reads it, and a hash of its weights and settings."""

    name: str
    folder: Path
    library: str
    fingerprint: str


def locate(name: str) -> Checkpoint:
    """Find a folder, a hub name (``org/model``) or an open_clip pair (``ViT-B-16:openai``)."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _from_hub(name)
    files = [path.name for path in folder.iterdir()]
    config, weights = _model_files(files)
    if not weights:
        raise InputError(
            f"{name} is not a model folder: it needs config.json or {_OPEN_CLIP_CONFIG} "
            "beside its weights, as save_pretrained writes them."
        )
    try:
        settings = json.loads((folder / config).read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / config} is not valid JSON ({error}).") from None
    if config == _OPEN_CLIP_CONFIG:
        library = "open_clip"
    else:
        library = "timm" if "architecture" in settings else "transformers"
    digest = hashlib.sha256()
    for file in (config, *weights, *{"preprocessor_config.json"}.intersection(files)):
        with (folder / file).open("rb") as handle:
            digest.update(hashlib.file_digest(handle, "sha256").digest())
    return Checkpoint(name, folder, library, digest.hexdigest()[:24])


def _model_files(files: Collection[str]) -> tuple[str, list[str]]:
    """The config and the weights to use, or no weights if these files are not a whole model."""
    for config, patterns in ((_OPEN_CLIP_CONFIG, _OPEN_CLIP_WEIGHTS), ("config.json", _WEIGHTS)):
        for pattern in patterns if config in files else ():
            if weights := sorted(file for file in files if re.fullmatch(pattern, file)):
                return config, weights
    return "", []


def _from_hub(name: str) -> Path:
    import huggingface_hub as hub

    repo = name.removeprefix("hf-hub:")
    if re.fullmatch(r"[\w.-]{2,}:[\w.-]+", repo):
        repo = _open_clip_repo(repo)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo):
        raise InputError(
            f"The encoder {name!r} is not a folder, a hub name such as facebook/dinov2-small, "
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
        raise InputError(f"Cannot download {name} ({_reason(error)}). {_WAYS_ON}") from error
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
