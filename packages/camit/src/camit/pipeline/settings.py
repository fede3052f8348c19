"""The whole of ``camit.toml``: the common settings, and the sections of every stage."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, create_model

from .._shared.errors import choose
from ..dataset.settings import Common, as_toml, read_file, validated
from ..stages.stage import Stage
from .plan import STAGES


def settings_model(stages: Iterable[type[Stage]]) -> type[Common]:
    by_name = {stage.name: stage for stage in stages}
    usual = [name for name, stage in by_name.items() if stage.by_default]
    others = ", ".join(name for name in by_name if name not in usual)
    known_name = AfterValidator(lambda name: choose(by_name, name, "stage").name)
    fields: dict[str, Any] = {
        "stages": (
            list[Annotated[str, known_name]],
            Field(usual, description=f"What `camit build` runs. There are also: {others}."),
        )
    }
    for stage in by_name.values():
        for name, defaults in stage.sections.items():
            section = defaults if isinstance(defaults, type) else type(defaults())
            fields[name] = section, Field(default_factory=defaults)
    return create_model("Settings", __base__=Common, __module__=__name__, **fields)


Settings = settings_model(STAGES.values())
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {name: values for stage in STAGES.values() for name, values in stage.paper.items()},
}


def read_settings(folder: Path) -> Common:
    """The folder's settings. What the file leaves out, or all if there is none, is the default."""
    return read_file(folder, Settings)


def settings_text(preset: str, path: Path, classes: list[str]) -> str:
    """A whole settings file, to be written at `path`."""
    given = {**choose(PRESETS, preset, "preset"), "classes": classes}
    return as_toml(validated(given, Settings, path))
