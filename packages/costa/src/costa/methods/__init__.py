"""The methods, one file each, and how a name such as ``costa:views=8`` becomes one."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

from .._shared.errors import InputError, choose
from .base import Method

# Imported when asked for, because the last three need torch.
METHODS = {
    "zero-shot": "zero_shot.ZeroShot",
    "adand": "adand.AdaND",
    "tda": "tda.TDA",
    "dpe": "dpe.DPE",
    "costa": "costa.Costa",
    "costa-plus": "plus.CostaPlus",
    "fixed-threshold": "fixed_threshold.FixedThreshold",
    "tent": "tent.Tent",
    "sotta": "sotta.SoTTA",
    "tpt": "tpt.TPT",
}
_TRUTH = {"true": True, "false": False, "on": True, "off": False}


def create_method(spec: str, defaults: Mapping[str, Any] | None = None) -> Method:
    """Build ``name`` or ``name:setting=value,...``. `defaults` that it has no use for are ignored.

    >>> create_method("tda:alpha=1,gated=true")
    TDA(seed=0, batch_size=64, alpha=1.0, beta=5.0, gated=True)
    """
    name, _, rest = spec.partition(":")
    module, _, title = choose(METHODS, name, "method").partition(".")
    kind = getattr(import_module(f".{module}", __name__), title)
    own: dict[str, Any] = {setting.name: setting.default for setting in fields(kind)}
    settings = {key: value for key, value in (defaults or {}).items() if key in own}
    for pair in filter(None, rest.split(",")):
        key, _, text = (part.strip() for part in pair.lower().partition("="))
        default = choose(own, key, f"{name} setting")
        try:
            settings[key] = _TRUTH[text] if isinstance(default, bool) else type(default)(text)
        except (KeyError, ValueError):
            raise InputError(f"In {spec!r}, {key} needs a value like {default!r}.") from None
    return kind(**settings)
