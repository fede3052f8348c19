"""Filing photos into a folder for each label."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import costa
from costa._shared.shell import command_line
from costa.classify.export import folders


def card(names):
    """Two sites with the same file names."""
    paths = [Path(f"card/{site}/DCIM/IMG_{i}.JPG") for site in "AB" for i in range(3)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path) * 50)
    return [costa.Label(str(path), names[i % len(names)], 1, 0) for i, path in enumerate(paths)]


def listing():
    found = (p for p in Path("sorted").rglob("*") if p.is_symlink() or p.is_file())
    return sorted(p.as_posix() for p in found if not p.name.endswith((".npz", ".lock")))


def test_the_tree_is_kept_and_labels_never_share_a_folder():
    labels = card(["AC/DC", "AC:DC", "CON"])
    folders.arrange(labels, Path("sorted"), copy=False, root=Path("card"))
    assert len({Path(label.destination).parts[1] for label in labels}) == 3
    for label in labels:
        assert Path(label.destination).parts[2:] == Path(label.item).parts[1:]
        assert Path(label.destination).samefile(label.item)


@pytest.mark.parametrize("stop_at", [1, 4])
def test_a_copy_that_was_killed_or_cut_short_is_simply_run_again(stop_at, monkeypatch):
    labels, copies, copy2 = card(["fox"]), [], shutil.copy2

    def killed(source, target):
        copies.append(source)
        if len(copies) == stop_at + 1:
            Path(target).write_text("half")
            shutil.copytree("sorted", "as-the-kill-left-it")
            raise OSError(28, "No space left on device")
        copy2(source, target)

    monkeypatch.setattr(shutil, "copy2", killed)
    with pytest.raises(OSError, match="No space"):
        folders.arrange(labels, Path("sorted"), copy=True)
    assert len(listing()) == stop_at
    shutil.rmtree("sorted")
    Path("as-the-kill-left-it").rename("sorted")
    labels[0] = labels[0]._replace(label="owl")
    folders.arrange(labels, Path("sorted"), copy=True)
    assert sorted(Path(p).read_text() for p in listing()) == [x.item * 50 for x in labels]


def test_links_to_photos_that_are_gone_are_cleared():
    labels = card(["fox", "owl"])
    folders.arrange(labels, Path("sorted"), copy=False)
    Path("sorted/fox/notes.txt").touch()
    Path("card").rename("moved")
    again = [x._replace(item=x.item.replace("card", "moved"), label="deer") for x in labels[:2]]
    folders.arrange(again, Path("sorted"), copy=False)
    assert listing() == ["sorted/deer/IMG_0.JPG", "sorted/deer/IMG_1.JPG", "sorted/fox/notes.txt"]


def test_no_file_becomes_a_link():
    labels = card(["fox"])
    Path("sorted/fox").mkdir(parents=True)
    shutil.copy(labels[0].item, "sorted/fox")  # the user's own
    folders.arrange(labels[:1], Path("sorted"), copy=False)
    folders.arrange(labels[1:2], Path("sorted"), copy=True)
    folders.arrange([labels[1]._replace(label="owl")], Path("sorted"), copy=False)
    files = [path for path in listing() if not Path(path).is_symlink()]
    assert files == ["sorted/fox/IMG_0.JPG", "sorted/owl/IMG_1.JPG"]


def refuse(*_):
    raise OSError(1314, "A required privilege is not held by the client")


@pytest.mark.parametrize("hard_links", [True, False])
def test_where_symbolic_links_are_not_allowed(hard_links, monkeypatch):
    monkeypatch.setattr(Path, "symlink_to", refuse)
    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    for name in ("fox", "owl"):
        folders.arrange(labels := card([name])[:2], Path("sorted"), copy=False)
        assert listing() == [f"sorted/{name}/IMG_0.JPG", f"sorted/{name}/IMG_1.JPG"]
        assert Path(labels[0].destination).samefile(labels[0].item) == hard_links
    folders.arrange(labels, Path("sorted"), copy=True)
    assert not Path(labels[0].destination).samefile(labels[0].item)
    assert Path(labels[0].destination).read_text() == Path(labels[0].item).read_text()


def test_a_copy_of_a_read_only_photo_can_be_moved():
    (label,) = card(["fox"])[:1]
    Path(label.item).chmod(0o444)
    folders.arrange([label], Path("sorted"), copy=True)
    assert Path(label.destination).stat().st_mode & 0o200
    assert Path(label.item).stat().st_mode & 0o777 == 0o444


def test_a_printed_command_suits_powershell_and_cmd(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    printed = command_line("costa", "review", "Tom's photos", "$a.csv", "a&b=c")
    assert printed == """costa review "Tom's photos" '$a.csv' "a&b=c\""""


def test_labels_that_excel_holds_open_go_beside_it(command, monkeypatch):
    rows = np.eye(4)
    np.savez("in.npz", image=rows, text=rows[:2], class_names=["a", "b"])
    Path("labels.csv").write_text("item,label,confidence,unknown_score\n")
    replace = Path.replace

    def held(source, target):
        if "labels.csv" in (source.name, target.name):
            raise PermissionError(13, "The process cannot access the file")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    assert "labels.new.csv" in command("costa", "classify", "in.npz", "--out", "labels.csv").err
    assert len(Path("labels.new.csv").read_text().splitlines()) == 5
    assert len(Path("labels.csv").read_text().splitlines()) == 1
    with pytest.warns(UserWarning, match=r"labels\.new-2\.csv"):
        costa.Classifier.__new__(costa.Classifier).write_csv([], "labels.csv")
