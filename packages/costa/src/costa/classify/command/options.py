"""The options of ``costa classify``, and those of them that a state remembers."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._shared.errors import InputError, argument, choose
from ..labelling.events import RULES

Runs = dict[str, dict[str, Any]]
# What decides the labels, and so holds for later runs until it is given again.
_FINDERS = ("boxes", "detect", "detector")
_LASTING = ("events", "camera_level")
# What only the review takes from the last run, to write the same files.
_OUTPUTS = ("photos", "out", "top", "folders", "copy", "keep_tree", "xmp", "audit")
_PATHS = ("boxes", "photos", "out", "folders")
NO_BOXES = Path("none")


@dataclass(kw_only=True)
class Options:
    photos: Path
    out: Path
    classes: Path | None = None
    examples: Path | None = None
    reject: list[str] | None = None
    corrections: Path | None = None
    rename: list[str] | None = None
    state: Path | None = None
    strictness: float | None = None
    second_pass: bool = False
    events: str | None = None
    fixed_camera: bool = False
    camera_level: int | None = None
    top: int = 0
    detect: bool = False
    detector: str | None = None
    boxes: Path | None = None
    folders: Path | None = None
    copy: bool = False
    keep_tree: bool = False
    xmp: bool = False
    method: str | None = None
    views: int | None = None
    templates: list[str] | None = None
    descriptions: Path | None = None
    encoder: str | None = None
    appearance: str | None = None
    resolution: int | None = None
    device: str = "auto"
    seed: int | None = None
    report: Path | None = None
    audit: int | None = None
    truth: Path | None = None

    def __post_init__(self) -> None:
        choose(dict.fromkeys(RULES), self.events or "time", "rule for events")
        for name in ("copy", "keep_tree"):
            if getattr(self, name) and not self.folders:
                raise InputError(f"{argument(name)} needs {argument('folders')}.")
        if self.audit and self.truth:
            raise InputError(f"Give {argument('audit')} or {argument('truth')}, not both.")
        if self.is_stored:
            for name in ("folders", "xmp", "detect", "detector", "boxes", "audit"):
                if getattr(self, name):
                    raise InputError(f"{argument(name)} needs photos, not stored embeddings.")
        if odd := [pair for pair in self.rename or () if "=" not in pair[1:-1]]:
            raise InputError(f"{argument('rename')} takes OLD=NEW, not {odd[0]!r}.")

    @property
    def is_stored(self) -> bool:
        return self.photos.suffix.lower() == ".npz"

    @property
    def from_stdin(self) -> bool:
        return str(self.photos) == "-"

    @property
    def root(self) -> Path | None:
        """The folder of photos, if one was given."""
        return self.photos if self.photos.is_dir() else None

    @property
    def input_folders(self) -> list[Path]:
        return [path for path in (self.photos, self.examples) if path and path.is_dir()]

    def remember(self, runs: Runs, state: Path, items: list[str]) -> None:
        """Enter this run in `runs`. Its folder is kept from the state's, so both can move."""
        run = {name: getattr(self, name) for name in (*_FINDERS, *_LASTING, *_OUTPUTS)}
        run |= {name: run[name] and str(run[name]) for name in _PATHS}
        run |= {"folder": way(state.parent, Path()), "items": items if self.from_stdin else []}
        runs.pop(key := way(state.parent, self.photos), None)
        runs[key] = run

    def recall(self, runs: Runs, state: Path) -> list[str]:
        """Take what is not given from the run on these photos, or else from the last run.

        Returns:
            What was taken, as flags.
        """
        run = runs.get(way(state.parent, self.photos)) or next(reversed(runs.values()), {})
        has_finder = self.is_stored or any(getattr(self, name) for name in _FINDERS)
        taken = []
        for name in (*_LASTING, *(() if has_finder else _FINDERS)):
            value, default = run.get(name), getattr(Options, name)
            if value in (None, default) or (name, value) == ("boxes", str(NO_BOXES)):
                continue
            if name == "boxes":
                value = Path(way(Path(), state.parent / run["folder"] / str(value)))
            if getattr(self, name) is default:
                setattr(self, name, value)
                taken.append(f"--{name.replace('_', '-')} {value}".removesuffix(" True"))
        return taken


def of_last_run(runs: Runs, state: Path) -> tuple[Path, dict[str, Any], list[str]]:
    """Return the folder that the last run was in, its options, and any paths that were piped."""
    if not runs:
        raise InputError(f"{state} does not list its photos. Run costa classify with it once more.")
    run = dict(next(reversed(runs.values())))
    run |= {name: run[name] and Path(run[name]) for name in _PATHS}
    return state.parent / run.pop("folder"), run, run.pop("items")


def way(folder: Path, path: Path) -> str:
    """The `path` as seen from `folder`."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # another drive
        return str(path.resolve())
