"""The one error that means "the input is wrong", as opposed to "the code is wrong"."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")
_naming_flags = False


class InputError(ValueError):
    """A user's mistake. The message is one line that names the cause and the fix."""


def argument(name: str, flag: str | None = None) -> str:
    """How a message names a setting: as an argument in Python, and as a flag in a command.

    >>> argument("label_delay")
    '`label_delay`'
    >>> with naming_flags():
    ...     argument("label_delay"), argument("templates", "--template")
    ('--label-delay', '--template')
    """
    if _naming_flags:
        return flag or "--" + name.replace("_", "-")
    return f"`{name}`"


@contextmanager
def naming_flags() -> Iterator[None]:
    """While a command runs, `argument` gives flags. It is global, so that threads see it too."""
    global _naming_flags
    before = _naming_flags
    _naming_flags = True
    try:
        yield
    finally:
        _naming_flags = before


def first_line(error: BaseException, limit: int = 160) -> str:
    """As much of another library's message as fits in one of ours."""
    return str(error).strip().partition("\n")[0][:limit]


def is_out_of_memory(error: BaseException) -> bool:
    """On CUDA, MPS or the CPU, whose allocators each fail in their own way."""
    return isinstance(error, MemoryError) or any(
        sign in str(error) for sign in ("out of memory", "can't allocate memory")
    )


def choose(options: Mapping[str, T], name: str, what: str) -> T:
    """Look up `name` in any letter case, or list the valid names.

    >>> choose({"ncm": 1, "ranpac": 2}, "NCM", "classifier")
    1
    """
    if name in options:
        return options[name]
    for key, value in options.items():
        if key.casefold() == name.strip().casefold():
            return value
    close = get_close_matches(name, list(options), n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    listed = ", ".join(list(options)[:30]) + (", ..." if len(options) > 30 else "")
    raise InputError(f"There is no {what} {name!r}{hint}. Choose from: {listed}.")
