"""``camit.toml``: the settings that belong to no stage, and how the file is read and written."""

from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from tomlkit.exceptions import TOMLKitError

from .._shared.errors import InputError
from .._shared.names import spellings
from .._shared.state import check_version
from .._shared.tables import clean_name, loose, read_text
from ..services.openai_models import defaults_for

FILE = "camit.toml"
VERSION = 1
SIGLIP = "google/siglip2-base-patch16-224"
DINO = "facebook/dinov2-small"
_LONGEST_INLINE_LIST = 8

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


class Common(Section):
    """The top of the file. `camit.pipeline.settings.Settings` adds each stage's sections."""

    version: int = VERSION
    object: Annotated[str, Field(min_length=1)] = "car"
    """What the photos are of, as prompts and questions name it."""
    encoder: str = SIGLIP
    """What embeds the crops for suggest, students, evaluate, drift and fit."""
    classes: list[str] = []
    """Such as "bmw 3 series | bmw 3??i", with other spellings. If empty, the paper's 190 cars."""
    exclude: list[str] = []
    """Classes to drop."""
    stages: list[str] = []
    budget: Price = 10
    """The most dollars to spend on this data set, over all runs."""
    collect: Collect = Field(default_factory=Collect)

    if TYPE_CHECKING:

        def __getattr__(self, section: str) -> Any: ...

    @property
    def noun(self) -> str:
        """What messages call the things that are detected."""
        return "vehicle" if self.object == "car" else self.object

    def class_names(self) -> list[str]:
        return list(dict.fromkeys(spellings(line)[0] for line in self.class_lines()))

    def class_lines(self) -> list[str]:
        """Each class, followed by its other spellings."""
        if not self.classes and self.object != "car":
            raise InputError(f"{FILE} lists no classes of {self.object}. Add them under classes.")
        listed = self.classes or read_text(Path(__file__).with_name("classes.txt")).splitlines()
        return list(dict.fromkeys(filter(None, map(clean_name, listed))))


S = TypeVar("S", bound=Common)


def read_file(folder: Path, model: type[S], earlier: dict[str, Any] | None = None) -> S:
    """The folder's settings. What the file leaves out is as in `earlier`, or else the default."""
    path = folder / FILE
    given = _document(path).unwrap()
    if isinstance(given.get("version"), int):
        check_version(path, given["version"], VERSION)
    return validated(given, model, path, earlier)


def _document(path: Path) -> tomlkit.TOMLDocument:
    text = read_text(path).replace("\u00a0", " ") if path.exists() else ""
    try:
        return tomlkit.parse(text)
    except (TOMLKitError, RecursionError) as error:
        hint = "Text needs straight quotes, and numbers a decimal point."
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None


def validated(
    given: dict[str, Any], model: type[S], path: Path, earlier: dict[str, Any] | None = None
) -> S:
    """The defaults with what is `given` in their place. Errors name `path`."""
    defaults = _merged(model().model_dump(), earlier or {}, "")
    try:
        return model.model_validate(_merged(defaults, given, f"{path}: "))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{path}: {place} = {first['input']!r}. {problem}.") from None


def _merged(defaults: dict[str, Any], given: dict[str, Any], place: str) -> dict[str, Any]:
    """Keys match in any case and spacing. An unknown one is an error, never passed over."""
    merged = dict(defaults)
    named = {loose(name): str(value).strip() for name, value in given.items()}
    if "model" in named and "server" in defaults:
        merged |= defaults_for(named["model"], named.get("server"), defaults["server"])
    keys = {loose(key): key for key in defaults}
    seen = set()
    for name, value in given.items():
        key = keys.get(loose(name))
        if key is None:
            close = get_close_matches(name.lower(), list(defaults), n=1)
            hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(defaults)}."
            raise InputError(f"{place}{name} is not a setting. {hint}")
        if key in seen:
            raise InputError(f"{place}{key} is set twice. Remove one.")
        seen.add(key)
        if isinstance(defaults[key], dict) and isinstance(value, dict):
            value = _merged(defaults[key], value, f"{place}{key}.")
        merged[key] = value
    return merged


def as_toml(settings: Section) -> str:
    """A whole settings file, with a comment on each setting that needs one."""
    document = tomlkit.document()
    _fill(document, settings)
    return document.as_string()


def _fill(table: Any, section: Section) -> None:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            item: Any = tomlkit.table()
            _fill(item, value)
        else:
            item = tomlkit.item(value)
            if isinstance(value, list):
                item.multiline(len(value) > _LONGEST_INLINE_LIST)
            if field.description:
                table.add(tomlkit.comment(field.description))
        table.add(name, item)
