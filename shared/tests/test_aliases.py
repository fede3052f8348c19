import sys
from importlib import import_module
from pathlib import Path

from shiftkit.aliases import install_aliases


def test_an_old_name_gives_the_same_module(monkeypatch):
    Path("moving/new").mkdir(parents=True)
    for name in ("__init__", "new/__init__", "new/part"):
        Path(f"moving/{name}.py").touch()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    install_aliases("moving", {"old": "new", "old.piece": "new.part"})
    assert import_module("moving.old.piece") is import_module("moving.new.part")
    assert import_module("moving.new.part").__spec__.name == "moving.new.part"
