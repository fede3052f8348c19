"""The methods, one file each, and how a name such as ``costa:views=8`` becomes one."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from importlib import import_module
from typing import Any

from .._shared.errors import InputError, choose
from .._shared.plugins import own_class
from .base import Method

# Imported when asked for, because the last three need torch.
METHODS = {
    "zero-shot": "zero_shot.ZeroShot",
    "max-cosine": "max_cosine.MaxCosine",
    "adand": "adand.AdaND",
    "neglabel": "neglabel.NegLabel",
    "adaneg": "adaneg.AdaNeg",
    "tda": "tda.TDA",
    "dpe": "dpe.DPE",
    "stata": "stata.StatA",
    "costa": "costa.Costa",
    "costa-plus": "plus.CostaPlus",
    "fixed-threshold": "fixed_threshold.FixedThreshold",
    "tent": "tent.Tent",
    "sotta": "sotta.SoTTA",
    "tpt": "tpt.TPT",
}
_TRUTH = {"true": True, "false": False, "on": True, "off": False}


def create_method(spec: str, defaults: Mapping[str, Any] | None = None) -> Method:
    """Build a method from its name.

    Args:
        spec: ``name`` or ``name:setting=value,...``. For a `Method` of your own the name is
            ``module.Class``; the module may lie in the working folder.
        defaults: Settings for where `spec` gives none. Those that the method lacks are ignored.

    Returns:
        The method, which has yet to be started.

    Examples:
        >>> create_method("tda:alpha=1,gated=true")
        TDA(seed=0, batch_size=64, alpha=1.0, beta=5.0, gated=True)
    """
    name, _, rest = spec.partition(":")
    kind = _own_class(name.strip()) if is_users_own(spec) else _built_in(name)
    own: dict[str, Any] = {setting.name: setting.default for setting in fields(kind)}
    settings = {key: value for key, value in (defaults or {}).items() if key in own}
    for pair in filter(None, rest.split(",")):
        key, _, text = (part.strip() for part in pair.lower().partition("="))
        default = choose(own, key, f"{name} setting")
        try:
            settings[key] = _TRUTH[text] if isinstance(default, bool) else type(default)(text)
        except (KeyError, ValueError, TypeError):
            raise InputError(f"In {spec!r}, {key} needs a value like {default!r}.") from None
    for setting in fields(kind):
        if setting.init and setting.default is setting.default_factory is MISSING:
            raise InputError(f"{name} needs a default for its setting {setting.name}.")
    return kind(**settings)


def is_users_own(spec: str) -> bool:
    """Whether building this method would import a user's code."""
    return "." in spec.partition(":")[0]


def spec_of(method: Method) -> str:
    """The name, with the settings that differ from their defaults, that describes `method`."""
    place = f"{type(method).__module__}.{type(method).__qualname__}"
    own = place.removeprefix(f"{__name__}.").replace("plus.method.", "plus.")
    name = next((name for name, path in METHODS.items() if path == own), place)
    values = {f.name: (getattr(method, f.name), f.default) for f in fields(method) if f.init}
    settings = [
        f"{key}={value}"
        for key, (value, default) in values.items()
        if isinstance(value, str | int | float) and value != default
    ]
    return f"{name}:{','.join(settings)}".rstrip(":")


def _built_in(name: str) -> type[Method]:
    module, _, title = choose(METHODS, name, "method").partition(".")
    return getattr(import_module(f".{module}", __name__), title)


def _own_class(name: str) -> type[Method]:
    if not issubclass(kind := own_class(name, "method"), Method):
        raise InputError(f"{name} is not a subclass of costa.Method.")
    return kind
