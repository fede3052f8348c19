"""Imports a class of the user's own, which a command names as ``module.Class``."""

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from .errors import InputError


def own_class(name: str, what: str) -> Any:
    """The class of this `name`, which is to serve as `what`. It may lie in the working folder."""
    module, _, title = name.rpartition(".")
    sys.path.append(here := str(Path.cwd()))  # last, so that no stray file stands in for a library
    try:
        kind = getattr(import_module(module), title, None)
    except (ModuleNotFoundError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import {module!r} for the {what} {name} ({error}).") from error
    finally:
        with suppress(ValueError):
            sys.path.remove(here)
    if not isinstance(kind, type):
        raise InputError(f"{module} has no class {title!r} to use as the {what}.")
    return kind
