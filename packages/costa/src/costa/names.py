"""The labels that are no class, and how a name goes into a prompt."""

from ._shared.errors import InputError
from ._shared.names import readable

UNKNOWN_NAME = "unknown"
# The labels that a fixed camera's frames may get beside the classes.
EMPTY_NAME, PERSON_NAME, VEHICLE_NAME = "empty", "person", "vehicle"
DEFAULT_TEMPLATES = ("a photo of a {}.",)


def fill(template: str, name: str) -> str:
    """Put a class's name in the place of ``{}``."""
    if "{}" not in template:
        raise InputError(f"The template {template!r} needs {{}} where the class name goes.")
    return template.replace("{}", readable(name))
