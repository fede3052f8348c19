"""The user's one switch for precision. It is read without torch, since the cache depends on it."""

import os

from ..errors import choose


def float32_forced() -> bool:
    """Whether ``$SHIFTKIT_PRECISION`` turns half precision off."""
    setting = os.environ.get("SHIFTKIT_PRECISION") or "auto"
    return choose({"auto": False, "float32": True}, setting, "SHIFTKIT_PRECISION")
