"""The options of ``costa classify``, and the command that goes on from them."""

import os
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path

from ..._shared.errors import InputError, argument, choose
from ..._shared.shell import command_line
from ..._shared.state import unused
from ..labelling.events import RULES

CORRECTIONS = "corrections.csv"
AUDIT = "audit.csv"
_FLAGS = {"templates": "--template"}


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
    events: str = "time"
    fixed_camera: bool = False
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
        choose(dict.fromkeys(RULES), self.events, "rule for events")
        for name in ("copy", "keep_tree"):
            if getattr(self, name) and not self.folders:
                raise InputError(f"{argument(name)} needs {argument('folders')}.")
        if self.audit and not self.report:
            raise InputError(f"{argument('audit')} needs {argument('report')}, for its page.")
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

    def next_command(self, *, second_pass: bool) -> str:
        """Return what to run next. The page puts the name that it saved in place of the file's."""
        if self.audit:
            # With a state, the labels that were audited are kept as they are.
            kept = replace(self, corrections=None, rename=None, second_pass=False)
            return replace(kept if self.state else self, audit=None, truth=Path(AUDIT))._command()
        after = replace(self, corrections=Path(CORRECTIONS), second_pass=second_pass)
        # Only costa-plus, the method with a second pass, takes corrections after it has started.
        if self.state and second_pass:  # the state remembers the classes
            after = replace(after, classes=None, examples=None, reject=None, descriptions=None)
            after.rename = None
        else:
            after = replace(after, state=unused(Path("costa-state.npz")))
        return after._command()

    def _command(self) -> str:
        words = ["costa", "classify", _operand(self.photos)]
        for option in fields(self)[1:]:
            value = getattr(self, option.name)
            flag = _FLAGS.get(option.name, "--" + option.name.replace("_", "-"))
            if value is True:
                words.append(flag)
            elif value is not None and value != option.default:
                for each in value if isinstance(value, list) else [value]:
                    words += [flag, str(each)]
        note = "  # with the same paths on stdin" if self.from_stdin else ""
        # Windows' PowerShell has no &&, and its cmd has no semicolon. Both take two lines.
        then = "\n" if sys.platform == "win32" else " && "
        enter = "pushd" if sys.platform == "win32" else "cd"  # cmd's cd stays on its drive
        return f"{command_line(enter, Path.cwd())}{then}{command_line(*words)}{note}"


def _operand(path: Path) -> str:
    """A folder called ``-old`` must not be read as a flag."""
    text = str(path)
    return f".{os.sep}{text}" if text.startswith("-") and text != "-" else text
