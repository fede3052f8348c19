"""Readers of the benchmark's data sets, each in the layout that its authors publish."""

import json
from pathlib import Path
from typing import NamedTuple

from .._shared.vision.images import find_images, is_hidden

# CLIP's list has "missile" and "sunglasses" twice, and equal names could never be told apart.
_DISTINCT = {744: "projectile", 836: "sunglass"}


class Listing(NamedTuple):
    """Photos, the class of each, and the class names. Sets of unknowns have no classes."""

    paths: list[Path]
    labels: list[int]
    names: list[str]


def _pairs(path: Path) -> list[list[str]]:
    lines = path.read_text("utf-8").splitlines()
    return [line.split()[:2] for line in lines if line.strip() and not line.startswith("#")]


def read_cub(folder: Path) -> Listing:
    """All images, training and test."""
    classes = dict(_pairs(folder / "image_class_labels.txt"))
    images = _pairs(folder / "images.txt")
    return Listing(
        [folder / "images" / name for _, name in images],
        [int(classes[key]) - 1 for key, _ in images],
        [name.partition(".")[2].replace("_", " ") for _, name in _pairs(folder / "classes.txt")],
    )


def read_cars(folder: Path) -> Listing:
    """The test images, whose count is the appendix's. AdaND's code adds the training images."""
    from scipy.io import loadmat

    with (folder / "cars_test_annos_withlabels.mat").open("rb") as file:
        rows = loadmat(file, squeeze_me=True)["annotations"]
    with (folder / "devkit" / "cars_meta.mat").open("rb") as file:
        names = loadmat(file, squeeze_me=True)["class_names"]
    return Listing(
        [folder / "cars_test" / str(row["fname"]) for row in rows],
        [int(row["class"]) - 1 for row in rows],
        [str(name) for name in names],
    )


def read_food(folder: Path) -> Listing:
    """The test images. Names come from the folders: the published list is in another order."""
    split = json.loads((folder / "meta" / "test.json").read_bytes())
    classes = sorted(split)
    return Listing(
        [folder / "images" / f"{stem}.jpg" for name in classes for stem in split[name]],
        [label for label, name in enumerate(classes) for _ in split[name]],
        [name.replace("_", " ") for name in classes],
    )


def read_pet(folder: Path) -> Listing:
    """Both splits."""
    rows = _pairs(folder / "annotations/trainval.txt") + _pairs(folder / "annotations/test.txt")
    names = {int(label): stem.rpartition("_")[0].replace("_", " ").title() for stem, label in rows}
    return Listing(
        [folder / "images" / f"{stem}.jpg" for stem, _ in rows],
        [sorted(names).index(int(label)) for _, label in rows],
        [names[label] for label in sorted(names)],
    )


def read_imagenet(folder: Path) -> Listing:
    """Folders named by WordNet id, or by class number as in ImageNet-V2; any subset of them."""
    from open_clip import IMAGENET_CLASSNAMES
    from timm.data import ImageNetInfo

    index = {wnid: i for i, wnid in enumerate(ImageNetInfo().label_names())}
    index |= {str(i): i for i in range(1000)}  # as numbers: sorted as text, 10 comes before 2
    folders = [path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name)]
    if strays := [path.name for path in folders if path.name not in index]:
        raise ValueError(f"{strays[0]} is not an ImageNet class")
    if not folders:
        raise ValueError("the images are not sorted into class folders")
    listing = Listing([], [], [])
    for label, path in enumerate(sorted(folders, key=lambda path: index[path.name])):
        images, _ = find_images(path)
        listing.paths.extend(images)
        listing.labels.extend([label] * len(images))
        listing.names.append(_DISTINCT.get(index[path.name], IMAGENET_CLASSNAMES[index[path.name]]))
    return listing


def read_pool(folder: Path) -> Listing:
    """Every image below the folder."""
    return Listing(find_images(folder)[0], [], [])
