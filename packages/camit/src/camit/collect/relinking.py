"""``camit relink``: finds photos that have moved, by their content."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._shared.console import progress
from .._shared.vision.images import Crop, UnreadableImage, find_images
from .._shared.vision.loader import prefetch
from ..pipeline.opening import open_catalog
from ..similarity.neighbours import sketch_of
from . import files
from .files import LocalPhoto

_AHEAD = 64


class Relinked(NamedTuple):
    """What `relink` did.

    Attributes:
        by_content: How many photos were found by their bytes or their pixels.
        by_name: How many were found by the end of their path, since no content was on record.
        missing: The paths of those that are still missing.
    """

    by_content: int
    by_name: int
    missing: list[str]


def relink(dataset: str | Path, photos: str | Path) -> Relinked:
    """Find a data set's missing photos in a folder. They keep their boxes, labels and verdicts.

    Args:
        dataset: The data set's folder.
        photos: Where they are now, at any depth and under any names.

    Returns:
        How many were found, and which were not.

    Examples:
        >>> import camit, os
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=2, years=[2015]))
        >>> os.rename("cars", "archive")
        >>> camit.relink("ds", "archive")
        Relinked(by_content=10, by_name=0, missing=[])
    """
    found = find_images(Path(photos).resolve())[0]
    with open_catalog(dataset, write=True) as catalog:
        known = list(files.local_photos(catalog))
        taken = {photo.path for photo in known}
        free = [path for path in found if path not in taken]
        missing = [photo for photo in known if not photo.path.is_file()]

        # Catalogues of version 1 have no digests, but sketches once they are split.
        digested = [photo for photo in missing if photo.digest]
        sketched = [photo for photo in missing if not photo.digest and photo.sketch]
        bare = [photo for photo in missing if not photo.digest and not photo.sketch]
        by_content = _match(digested, lambda photo: photo.digest, free, files.digest_of)
        free = _without(free, by_content)
        by_content |= _match(sketched, lambda photo: photo.sketch, free, _sketch)
        by_name = _match(bare, lambda photo: _tail(photo.path), _without(free, by_content), _tail)

        moved = by_content | by_name
        files.move(catalog, moved)
        files.digest_the_rest(catalog)
    still = [str(photo.path) for photo in missing if photo.id not in moved]
    return Relinked(len(by_content), len(by_name), still)


def _match(
    missing: Sequence[LocalPhoto],
    key_of_photo: Callable[[LocalPhoto], Hashable],
    paths: Sequence[Path],
    key_of_path: Callable[[Path], Hashable],
) -> dict[int, Path]:
    """A path for each photo whose key one has. Of identical files, it takes the one named alike."""
    if not missing:
        return {}
    by_key = defaultdict(list)
    with progress("Reading photos", len(paths)) as advance:
        for path, key in zip(paths, prefetch(key_of_path, paths, ahead=_AHEAD), strict=True):
            by_key[key].append(path)
            advance(1)
    matched = {}
    for photo in missing:
        if same := by_key[key_of_photo(photo)]:
            alike = [path for path in same if _tail(path) == _tail(photo.path)]
            matched[photo.id] = (alike or same)[0]
            same.remove(matched[photo.id])
    return matched


def _without(paths: list[Path], matched: dict[int, Path]) -> list[Path]:
    used = set(matched.values())
    return [path for path in paths if path not in used]


def _tail(path: Path) -> tuple[str, ...]:
    """As much as ``<class>/<year>/<name>``."""
    return path.parts[-3:]


def _sketch(path: Path) -> bytes | None:
    try:
        return sketch_of(Crop(path))
    except UnreadableImage:
        return None
