"""``camit.toml``: what a data set is of, and each stage's model and thresholds."""

import json
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ._shared.errors import InputError, choose
from ._shared.state import check_version
from ._shared.tables import clean_name, loose, read_text

FILE = "camit.toml"
VERSION = 1
# Results below these are not stored, so no threshold can be lower.
LEAST_SIMILARITY, LEAST_SCORE, LEAST_FACE_SCORE = 0.5, 0.25, 0.2
STAGES = ("dedupe", "detect", "content", "faces", "occlusion", "label", "students", "consensus")


def stage_name(name: str) -> str:
    return choose({stage: stage for stage in STAGES}, name, "stage")


Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Year = Annotated[int, Field(ge=1800, le=2200)]


class Section(BaseModel):
    """The docstring under each field becomes its comment in the file."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Collect(Section):
    queries: list[str] = []
    """Texts to search Flickr for. If empty, the class names."""
    first_year: Year = 2005
    last_year: Year = 2023
    per_query: Annotated[int, Field(ge=1)] = 5000
    """The most photos for one query in one year."""
    licences: list[str] = []
    """Keep only these, such as ["CC BY 2.0", "CC BY 4.0", "CC0"]. If empty, all."""
    time: Literal["taken", "uploaded"] = "taken"
    """Whether the date "taken" or "uploaded" gives a photo its year."""
    calls_per_hour: Annotated[float, Field(gt=0)] = 3500


class Dedupe(Section):
    model: str = "facebook/dinov2-small"
    similarity: Annotated[float, Field(ge=LEAST_SIMILARITY, le=1)] = 0.5
    """A copy has at least this cosine to an earlier photo,"""
    difference: Share = 0.03
    """and its pixels differ by at most this. 1 turns the pixel check off."""


class Detect(Section):
    model: str = "facebook/detr-resnet-50"
    """Any transformers detector, or yolo11n to yolo11x with the yolo extra."""
    labels: Annotated[list[str], Field(min_length=1)] = ["car", "truck", "bus"]
    """The detector's classes that count."""
    score: Annotated[float, Field(ge=LEAST_SCORE, le=1)] = 0.6
    min_side: Count = 64
    """In pixels."""


class Asker(Section):
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """A transformers vision-language model, or the name that the server knows it by."""
    server: str = ""
    """An OpenAI-compatible address, such as "http://localhost:11434/v1". If empty, run it here."""
    price_in: Price = 0
    """Dollars for a million tokens in, and out."""
    price_out: Price = 0


class Content(Asker):
    probability: Share = 0.8
    """Drop a crop that is this likely to be an interior, a close-up or a toy."""


class Faces(Section):
    model: str = ""
    """A CenterFace .onnx file. If empty, that of the deface package."""
    score: Annotated[float, Field(ge=LEAST_FACE_SCORE, le=1)] = 0.4


class Occlusion(Section):
    model: str = "facebook/sam2.1-hiera-tiny"
    ratio: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Drop a box if another vehicle's mask covers this share of it."""


class Teacher(Asker):
    model: str = "Qwen/Qwen2.5-VL-7B-Instruct"
    """As under [content]."""
    batch: bool = False
    """Use OpenAI's Batch API: half the price, and up to a day's wait."""


class Students(Section):
    method: Literal["head", "deit"] = "head"
    """A "head" on frozen embeddings takes seconds; "deit" is the paper's fine-tuning."""
    encoder: str = "facebook/dinov2-small"
    """For "deit", a MoCo checkpoint or a timm model."""
    epochs: Annotated[int, Field(ge=1)] = 150
    """For "deit" only, like the batch size."""
    batch_size: Annotated[int, Field(ge=2)] = 512


class Consensus(Section):
    min_class: Count = 20
    """Classes and cells with fewer crops named by the first teacher go no further."""
    min_cell: Count = 2
    teachers: Share = 0.0
    """The least confidence of each teacher, and of each student."""
    students: Share = 0.5


class Settings(Section):
    version: int = VERSION
    object: Annotated[str, Field(min_length=1)] = "car"
    """What the photos are of, as the questions to vision-language models name it."""
    classes: list[str] = []
    """Such as "bmw 3 series | bmw 3??i", with other spellings. If empty, the paper's 190 cars."""
    exclude: list[str] = []
    """Classes to drop."""
    stages: list[Annotated[str, AfterValidator(stage_name)]] = list(STAGES[:5])
    """What `camit build` runs. Add "label", "students" and "consensus" to label the crops."""
    budget: Price = 10
    """The most dollars to spend on this data set, over all runs."""
    collect: Collect = Field(default_factory=Collect)
    dedupe: Dedupe = Field(default_factory=Dedupe)
    detect: Detect = Field(default_factory=Detect)
    content: Content = Field(default_factory=Content)
    faces: Faces = Field(default_factory=Faces)
    occlusion: Occlusion = Field(default_factory=Occlusion)
    first_teacher: Teacher = Field(default_factory=Teacher)
    second_teacher: Teacher = Field(
        default_factory=lambda: Teacher(
            model="gpt-4o", server="https://api.openai.com/v1", price_in=2.5, price_out=10
        )
    )
    students: Students = Field(default_factory=Students)
    consensus: Consensus = Field(default_factory=Consensus)

    def class_names(self) -> list[str]:
        return list(dict.fromkeys(line.partition("|")[0].strip() for line in self.class_lines()))

    def class_lines(self) -> list[str]:
        """Each class, followed by its other spellings."""
        listed = self.classes or read_text(Path(__file__).with_name("classes.txt")).splitlines()
        return list(dict.fromkeys(filter(None, map(clean_name, listed))))


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "dedupe": {"model": "facebook/dinov2-base", "similarity": 0.9, "difference": 1},
        "detect": {"model": "yolo11x", "labels": ["car", "bus", "train", "truck"]},
        "content": {"model": "Qwen/Qwen2.5-VL-7B-Instruct", "probability": 0.5},
        "faces": {"score": 0.3},
        "occlusion": {"model": "facebook/sam2.1-hiera-large"},
        "second_teacher": {"batch": True},
        "students": {"method": "deit", "encoder": "moco"},
        "consensus": {"min_class": 2000, "min_cell": 40, "teachers": 0.9, "students": 0.85},
    },
}


def read_settings(folder: Path) -> Settings:
    """The folder's settings. What the file leaves out, or all if there is none, is the default."""
    if not (path := folder / FILE).exists():
        return Settings()
    text = read_text(path).replace("\u00a0", " ")
    try:
        given = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "Text needs straight quotes, and numbers a decimal point."
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None
    if isinstance(given.get("version"), int):
        check_version(path, given["version"], VERSION)
    return _validated(given, path)


def _validated(given: dict[str, Any], path: Path) -> Settings:
    try:
        return Settings.model_validate(_merged(Settings().model_dump(), given, f"{path}: "))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(
            f"{path}: {place} = {first['input']!r}. "
            f"{first['msg'].removeprefix('Value error, ').rstrip('.')}."
        ) from None


def _merged(defaults: dict[str, Any], given: dict[str, Any], place: str) -> dict[str, Any]:
    """Keys match in any case and spacing. An unknown one is an error, never passed over."""
    merged, keys, seen = dict(defaults), {loose(key): key for key in defaults}, set()
    if "model" in given and "server" in defaults:  # another model is not at the default's server
        merged.update(server="", price_in=0, price_out=0)
    for name, value in given.items():
        if (key := keys.get(loose(name))) is None:
            close = get_close_matches(name.lower(), list(defaults), n=1)
            hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(defaults)}."
            raise InputError(f"{place}{name} is not a setting. {hint}")
        if key in seen:
            raise InputError(f"{place}{key} is set twice. Remove one.")
        seen.add(key)
        nested = isinstance(defaults[key], dict) and isinstance(value, dict)
        merged[key] = _merged(defaults[key], value, f"{place}{key}.") if nested else value
    return merged


def settings_text(preset: str, path: Path, classes: list[str]) -> str:
    """A whole settings file, with a comment on each setting that needs one."""
    settings = _validated({**choose(PRESETS, preset, "preset"), "classes": classes}, path)
    return "\n".join(_lines(settings)) + "\n"


def _lines(section: BaseModel) -> list[str]:
    lines = []
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            lines += ["", f"[{name}]", *_lines(value)]
            continue
        if field.description:
            lines.append(f"# {field.description}")
        tall = isinstance(value, list) and len(value) > 8
        text = json.dumps(value, ensure_ascii=False, indent=2 if tall else None)
        lines.append(f"{name} = {re.sub(chr(127), '', text)}")  # JSON's values are TOML's, but DEL
    return lines
