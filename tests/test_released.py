"""Programs written against the release keep working. ``released.jsonl`` only ever gains lines."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import pytest
import surface

ROOT = Path(__file__).parents[1]
LINES = Path(__file__).with_name("released.jsonl").read_text().splitlines()
RELEASED = [json.loads(line) for line in LINES]


def released(kind):
    return [entry for entry in RELEASED if kind in entry]


def breaks(old, new):
    """Each way in which a call that fitted `old` no longer fits `new`."""
    found = [
        f"{name} is gone from {kind}"
        for kind in ("named", "flags", "switches", "repeatable")
        for name in old.get(kind, ())
        if name not in new.get(kind, ())
    ]
    if "required" in old:
        now_required = [name for name in new.get("required", ()) if name not in old["required"]]
        found += [f"{name} is now required" for name in now_required]
    before = old.get("positional", [])
    if new.get("positional", [])[: len(before)] != before:
        found.append(f"the positional arguments no longer start with {before}")
    return found


def look_up(module, dotted):
    name, _, member = dotted.partition(".")
    value = getattr(module, name)
    if not member:
        return value
    # A field that has no default is no attribute of its class.
    fields = {field for base in value.__mro__ for field in inspect.get_annotations(base)}
    return None if member in fields else getattr(value, member)


@pytest.mark.parametrize("module", surface.MODULES)
def test_names_and_arguments(module):
    entries = [entry for entry in released("module") if entry["module"] == module]
    assert entries
    for entry in entries:
        value = look_up(import_module(module), entry["name"])
        assert breaks(entry, surface.arguments(value)) == [], entry["name"]


def test_commands_and_flags():
    commands = surface.commands()
    for old in released("command"):
        new = commands[old["command"]]
        assert breaks(old, new) == [], old["command"]
        assert new["arguments"] >= old["arguments"], old["command"]
        assert new["required_arguments"] <= old["required_arguments"], old["command"]
    assert {entry["script"] for entry in released("script")} <= set(surface.scripts(ROOT))


def test_review_routes():
    routes = surface.routes(ROOT)
    for old in released("route"):
        assert breaks(old, routes[old["route"]]) == [], old["route"]


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (lambda x, y=0, new=0, *, seed=0: None, None),
        (lambda x, y=0: None, "seed is gone"),
        (lambda x, y, *, seed=0: None, "y is now required"),
        (lambda x, new=0, y=0, *, seed=0: None, "positional"),
    ],
)
def test_a_break_is_noticed(changed, fault):
    found = breaks(surface.arguments(lambda x, y=0, *, seed=0: None), surface.arguments(changed))
    assert [fault in line for line in found] == ([True] if fault else [])
