"""The paper's 9 known and 4 unknown sets: where they lie, where they come from, their settings.

Addresses and checksums are those that torchvision (Food, Pet, DTD), pytorch-ood (ImageNet-A and
-R), TensorFlow Datasets (ImageNet-V2) and public loaders of CUB and the MOS sets give.
"""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._shared.errors import InputError, argument
from .._shared.shell import command_line
from . import layouts
from .download import Archive
from .layouts import Listing

# Roughly, for the sets whose size is known. They have not been checked by a download.
_GIGABYTES = {
    "cub": 1.2, "food": 5.0, "pet": 0.8, "imagenet-a": 0.7, "imagenet-v2": 1.3, "imagenet-r": 2.2,
    "inat": 4.0, "texture": 0.6,
}  # fmt: skip


@dataclass(frozen=True)
class Dataset:
    """One set of the benchmark.

    Attributes:
        folders: Where it may lie below the data root. A download goes to the first.
        size: The number of images in a whole copy.
        archives: What to download, if it is open to all.
        source: Where to get it otherwise.
        templates: The paper's prompts.
        settings: The published settings of each method, by its name.
    """

    title: str
    folders: tuple[str, ...]
    reader: Callable[[Path], Listing]
    size: int
    archives: tuple[Archive, ...] = ()
    source: str = ""
    templates: tuple[str, ...] = ()
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def find(self, root: Path) -> Path | None:
        # The deepest, since ImageNet-Sketch also matches imagenet-sketch where case is ignored.
        present = [root / folder for folder in self.folders if (root / folder).is_dir()]
        return max(present, key=lambda path: len(path.parts), default=None)

    def read(self, name: str, root: Path) -> Listing:
        """List the set's images, with a warning if they are not as many as they should be."""
        folder = self.find(root)
        if folder is None:
            fetch = f"Run {download_command([name], root)}"
            how = fetch if self.archives else f"Get it from {self.source} and put it there"
            raise InputError(
                f"{self.title} is not at {root / self.folders[0]}. "
                f"{how}, or set {argument('data_root')}."
            )
        try:
            listing = self.reader(folder)
        except (OSError, ValueError, KeyError, IndexError) as error:
            cause = f"no {error.filename}" if isinstance(error, FileNotFoundError) else error
            raise InputError(
                f"{folder} does not have the official layout of {self.title} ({cause}). "
                "Unpack a fresh copy there."
            ) from None
        if (found := sum(path.exists() for path in listing.paths)) != self.size:
            warnings.warn(
                f"{self.title} has {found:,} images at {folder}, not {self.size:,}, "
                "so the figures will not compare with published ones.",
                stacklevel=2,
            )
        return listing


def download_size(names: Iterable[str]) -> str:
    """As in ``about 1.2 GB``."""
    sizes = [_GIGABYTES.get(name.lower(), 0) for name in names]
    if not any(sizes):
        return "size not known"
    return f"{'about' if all(sizes) else 'over'} {sum(sizes):.1f} GB"


def download_command(names: Collection[str], root: Path) -> str:
    command = command_line("costa", "data", *names, "--download", "--data-root", root)
    return f"`{command}` ({download_size(names)})"


def default_root() -> Path:
    """``$COSTA_DATA``, or ``data`` in the working folder."""
    return Path(os.environ.get("COSTA_DATA") or "data")


def _settings(
    costa: tuple[float, float], dpe: tuple[float, ...], *, imagenet: bool = False
) -> dict[str, dict[str, Any]]:
    return {
        "costa": dict(zip(("alpha", "beta"), costa, strict=True)),
        "dpe": dict(zip(("alpha", "beta", "lr", "alignment"), dpe, strict=True)),
        "tent": {"optimiser": "sgd", "lr": 2.5e-4} if imagenet else {},
        "tpt": {"augmix": not imagenet},
    }


def _imagenet(
    title: str, folders: tuple[str, ...], size: int, dpe: tuple[float, ...], origin: Archive | str
) -> Dataset:
    return Dataset(
        title,
        folders,
        layouts.read_imagenet,
        size,
        archives=(origin,) if isinstance(origin, Archive) else (),
        source=origin if isinstance(origin, str) else "",
        templates=(
            "a bad photo of the {}.",
            "a {} in a video game.",
            "an origami {}.",
            "a photo of the small {}.",
            "art of the {}.",
            "a photo of the large {}.",
            "itap of a {}.",
        ),
        settings=_settings((2, 5), dpe, imagenet=True),
    )


def _mos(title: str, md5: str) -> Dataset:
    url = f"https://pages.cs.wisc.edu/~huangrui/imagenet_ood_dataset/{title}.tar.gz"
    folders = (f"{_POOLS}/{title}", title)
    return Dataset(title, folders, layouts.read_pool, 10_000, (Archive(url, md5, _POOLS),))


_POOLS = "ImageNet_OOD_dataset"
_OXFORD = "https://www.robots.ox.ac.uk/~vgg/data"
_BERKELEY = "https://people.eecs.berkeley.edu/~hendrycks"
_V2 = "imagenetv2-matched-frequency"

KNOWN = {
    "cub": Dataset(
        "CUB-200-2011",
        ("CUB_200_2011",),
        layouts.read_cub,
        11_788,
        (
            Archive(
                "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
                "97eceeb196236b17998738112f37df78",
            ),
        ),
        templates=("a photo of a {}, a type of bird.",),
        settings=_settings((1, 1), (3, 1, 1e-4, 0.5)),
    ),
    "cars": Dataset(
        "Stanford Cars",
        ("stanford_cars",),
        layouts.read_cars,
        8_041,
        source="a mirror in torchvision's StanfordCars layout (the authors' address is gone)",
        templates=("a photo of a {}, a type of car.",),
        settings=_settings((1, 7), (3, 7, 1e-4, 1.5)),
    ),
    "food": Dataset(
        "Food-101",
        ("food-101",),
        layouts.read_food,
        25_250,
        (
            Archive(
                "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz",
                "85eeb15f3717b99a5da872d97d918f87",
            ),
        ),
        templates=("a photo of {}, a type of food.",),
        settings=_settings((1, 1), (3, 1, 2e-4, 0.2)),
    ),
    "pet": Dataset(
        "Oxford-IIIT Pet",
        ("oxford-iiit-pet", "oxford_pets"),
        layouts.read_pet,
        7_349,
        tuple(
            Archive(f"{_OXFORD}/pets/data/{part}.tar.gz", md5, "oxford-iiit-pet")
            for part, md5 in (
                ("images", "5c4f3ee8e5d25df40f4fd59a7f44e54c"),
                ("annotations", "95a8c909bbe2e81eed6a22bccdf3f68f"),
            )
        ),
        templates=("a photo of a {}, a type of pet.",),
        settings=_settings((2, 7), (4, 7, 5e-5, 0.2)),
    ),
    "imagenet": _imagenet(
        "ImageNet",
        ("imagenet/val", "imagenet/images/val"),
        50_000,
        (6, 5, 6e-4, 0.5),
        "image-net.org (ILSVRC2012 validation, sorted into one folder for each WordNet id)",
    ),
    "imagenet-k": _imagenet(
        "ImageNet-Sketch",
        ("ImageNet-Sketch", "imagenet-sketch/images", "ImageNet-Sketch/sketch", "sketch"),
        50_889,
        (7, 7.45, 6e-4, 0.2),
        "github.com/HaohanWang/ImageNet-Sketch (one folder for each WordNet id)",
    ),
    "imagenet-a": _imagenet(
        "ImageNet-A",
        ("imagenet-adversarial/imagenet-a", "imagenet-a"),
        7_500,
        (6, 5, 3e-4, 2.5),
        Archive(
            f"{_BERKELEY}/imagenet-a.tar",
            "c3e55429088dc681f30d81f4726b6595",
            "imagenet-adversarial",
        ),
    ),
    "imagenet-v2": _imagenet(
        "ImageNet-V2",
        (f"imagenetv2/{_V2}-format-val", f"{_V2}-format-val"),
        10_000,
        (3, 8, 5e-4, 0.5),
        Archive(
            f"https://huggingface.co/datasets/vaishaal/ImageNetV2/resolve/main/{_V2}.tar.gz",
            "f0c37fdf925916b19ea1323cd9a2208cdb6959ba2c32eef2a7fc393835c9ca7c",
            "imagenetv2",
        ),
    ),
    "imagenet-r": _imagenet(
        "ImageNet-R",
        ("imagenet-rendition/imagenet-r", "imagenet-r"),
        30_000,
        (3, 8, 6e-4, 0),
        Archive(
            f"{_BERKELEY}/imagenet-r.tar", "a61312130a589d0ca1a8fca1f2bd3337", "imagenet-rendition"
        ),
    ),
}
POOLS = {
    "inat": _mos("iNaturalist", "5be6ea8aa027d7b631916427b32cb335"),
    "sun": _mos("SUN", "8469c3ada62211477954ec1be53b12d0"),
    "texture": Dataset(
        "Describable Textures",
        (f"{_POOLS}/dtd/images", "dtd/images"),
        layouts.read_pool,
        5_640,
        (
            Archive(
                f"{_OXFORD}/dtd/download/dtd-r1.0.1.tar.gz",
                "fff73e5086ae6bdbea199a49dfb8a4c1",
                _POOLS,
            ),
        ),
    ),
    "places": _mos("Places", "b5cb5eba2754ae2a28beea8718db699a"),
}
