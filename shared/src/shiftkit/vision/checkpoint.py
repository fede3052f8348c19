"""Turns an encoder's name into files on disk, without importing torch.

Knowing the files is enough to look embeddings up, so a run that finds everything in the cache
never loads the model.
"""

import hashlib
import json
import re
from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..state import atomic_write, check_version
from .cache import cache_home

_WAYS_ON = (
    "Name a local folder that holds the model, or another encoder "
    "(facebook/dinov2-small serves where classes come from examples)."
)
_HUB_SECONDS = 8
_OPEN_CLIP_CONFIG = "open_clip_config.json"
# Beside the weights of an encoder that was trained here.
TRAINING_FILE, TRAINING_VERSION = "training.json", 1
# In order of preference. All three libraries read .bin files with weights_only=True.
_OPEN_CLIP_WEIGHTS = (r"open_clip_model\.safetensors", r"open_clip_pytorch_model\.bin")
_WEIGHTS = (
    # Qwen3.5's shards repeat the suffix: model.safetensors-00001-of-00002.safetensors.
    r"model((\.safetensors)?-\d+-of-\d+)?\.safetensors",
    r"pytorch_model(-\d+-of-\d+)?\.bin",
)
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
        return Checkpoint(name, path, "moco", _sha256(path).hex()[:24])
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
        digest.update(_sha256(folder / file))
    resolution = training_record(folder).get("resolution")
    return Checkpoint(name, folder, library, digest.hexdigest()[:24], resolution)


def _sha256(path: Path) -> bytes:
    """The hub's cache names a large file by its digest, which saves seconds of reading."""
    blob = path.resolve()
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return bytes.fromhex(blob.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def model_folder(name: str, ways_on: str = _WAYS_ON) -> Path:
    """Find a folder, a hub name (``org/model``) or an open_clip pair (``ViT-B-16:openai``)."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return _from_hub(name, ways_on)
    files = [path.name for path in folder.iterdir()]
    if _model_files(files)[1]:
        if lacking := _lacking(folder):
            raise InputError(f"{name} lacks {lacking[0]}. Copy or download the model again.")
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
    from huggingface_hub.utils import disable_progress_bars

    repo = name.removeprefix("hf-hub:")
    if re.fullmatch(r"[\w.-]{2,}:[\w.-]+", repo):
        repo = _open_clip_repo(repo)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo):
        raise InputError(
            f"The model {name!r} is not a folder, a hub name such as facebook/dinov2-small, "
            "or an open_clip pair such as ViT-B-16:openai."
        )
    cached = _cached_folder(repo)
    if cached and _record_of(cached).exists() and not _lacking(cached):
        return cached
    try:
        info = hub.model_info(repo, timeout=_HUB_SECONDS)
        files = [file.rfilename for file in info.siblings or []]
        weights = _model_files(files)[1]
        if not weights:
            raise FileNotFoundError("it has no PyTorch weights")
        wanted = weights + [file for file in files if re.fullmatch(_SIDE_FILES, file)]
        # A copy that is here keeps its revision, since states and caches rest on its weights.
        revision = cached.name if cached else None
        quiet = cached is not None and not _lacking(cached)
        with disable_progress_bars() if quiet else nullcontext():
            folder = Path(hub.snapshot_download(repo, revision=revision, allow_patterns=wanted))
    except Exception as error:  # the hub's client raises its HTTP library's own types
        if cached and not _lacking(cached):  # another program fetched it, and we are offline
            return cached
        raise InputError(f"Cannot download {name} ({_reason(error)}). {ways_on}") from error
    if lacking := _lacking(folder):  # when the line drops, the client hands back what it has
        raise InputError(f"The download of {name} stopped before {lacking[0]}. Run again.")
    with suppress(OSError), atomic_write(_record_of(folder)) as record:
        record.write(json.dumps(sorted(path.name for path in folder.iterdir())).encode())
    return folder


def _cached_folder(repo: str) -> Path | None:
    import huggingface_hub as hub

    for config in (_OPEN_CLIP_CONFIG, "config.json"):
        if isinstance(cached := hub.try_to_load_from_cache(repo, config), str):
            return Path(cached).parent
    return None


def _record_of(snapshot: Path) -> Path:
    """Lists the files of a download that finished."""
    key = hashlib.sha256(bytes(snapshot)).hexdigest()[:32]
    return cache_home() / "downloads" / f"{key}.json"


def _lacking(folder: Path) -> list[str]:
    """What a model's folder is known to be short of: weights, shards, or files that it once had."""
    files = {path.name for path in folder.iterdir() if path.exists()}
    weights = _model_files(files)[1]
    if not weights:
        return ["its weights"]
    needed = set(weights)
    if shard := re.fullmatch(r"(.*-)(\d+)(-of-(\d+)\..*)", weights[0]):
        start, number, end, count = shard.groups()
        needed |= {f"{start}{i + 1:0{len(number)}}{end}" for i in range(int(count))}
    if (record := _record_of(folder)).exists():
        needed |= set(json.loads(record.read_bytes()))
    return sorted(needed - files)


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
