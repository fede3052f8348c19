"""The labelling loop from Python: suggest, read the rows, give verdicts, accept the sure ones."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._shared.errors import InputError, choose
from .._shared.names import near_names, spellings
from .._shared.review.log import Entry
from .._shared.state import atomic_write
from .._shared.tables import clean_name, csv_line, read_names
from ..annotate.accepting import Acceptance, accept_sure
from ..annotate.suggesting import Suggest, SuggestedCrop
from ..dataset import verdicts
from ..dataset.renaming import class_names, rename_class
from ..dataset.rows import Row, rows
from ..dataset.verdicts import NONE
from ..listing import Listing
from ..naming.names import how_to_merge
from .opening import open_catalog

Classes = Sequence[str] | str | Path | None


def class_list(classes: Classes) -> list[str] | None:
    """Names, from a list or a file of one a line. Other spellings after a ``|`` are left out."""
    if classes is None:
        return None
    lines = read_names(Path(classes)) if isinstance(classes, str | Path) else classes
    names = (spellings(str(line))[0].strip() for line in lines)
    return list(dict.fromkeys(filter(None, names)))


def suggest(
    dataset: str | Path,
    *,
    classes: Classes = None,
    out: str | Path | None = None,
    encoder: str | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Listing[SuggestedCrop]:
    """Suggest a label for each unlabelled crop, from class names, the labels so far, or both.

    Suggestions are stored apart from labels. Each verdict improves the next call.

    Args:
        dataset: The data set's folder.
        classes: The class names, or a file of them. They are remembered for later calls. Classes
            that have labels need not be listed.
        out: Also write the results to this CSV file.
        encoder: If not the data set's. Class names need a text-image model.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        seed: Of the folds that calibrate the confidence.

    Returns:
        A record for each kept crop, with a class or ``none of these``, and its confidence.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = write_cars("cars", per_cell=6, years=[2015], size=32)
        >>> _ = camit.import_photos("ds", "cars/photos/synthetic van")  # so they have no label
        >>> _ = camit.import_photos("ds", "cars/photos/synthetic mini")
        >>> camit.give_verdicts("ds", {1: "van", 2: "van", 7: "mini", 8: "mini"})
        >>> found = camit.suggest("ds", encoder="facebook/dinov2-small")
        >>> [crop["label"] for crop in found.results if crop["source"] == "suggested"]
        ['van', 'van', 'van', 'van', 'mini', 'mini', 'mini', 'mini']
    """
    names = class_list(classes)
    with open_catalog(dataset, write=True) as catalog:
        found = Suggest(catalog.settings, device, names, encoder, seed).run(catalog)
    if out:
        _write_csv(found.results, Path(out))
    return found


def _write_csv(crops: list[SuggestedCrop], path: Path) -> None:
    columns = ["item", "label", "confidence", "source"]
    has_corners = any(crop["corners"] for crop in crops)
    with atomic_write(path) as file:
        file.write(
            csv_line([*columns, "x1", "y1", "x2", "y2"] if has_corners else columns).encode()
        )
        for crop in crops:
            row: list[object] = [crop["item"], crop["label"], crop["confidence"], crop["source"]]
            if has_corners:
                row += crop["corners"] or [None] * 4
            file.write(csv_line(row).encode())


def read_rows(dataset: str | Path, *, dropped: bool = False) -> list[Row]:
    """Read a data set's boxes. ``pandas.DataFrame`` takes the result as it is.

    Args:
        dataset: The data set's folder.
        dropped: Also give the boxes that are dropped.

    Returns:
        A record for each box, with its path, label, date, split and suggestion.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=1, years=[2015]))
        >>> row = camit.read_rows("ds")[0]
        >>> row["box"], row["label"], row["labelled_by"], row["year"]
        (1, 'synthetic saloon', 'import', 2015)
    """
    with open_catalog(dataset) as catalog:
        return list(rows(catalog, dropped=dropped))


def give_verdicts(
    dataset: str | Path, labels: Mapping[int, str | None], *, rater: str = "python"
) -> None:
    """Say what some boxes are, as a rater does on the review page. All are stored, or none.

    Args:
        dataset: The data set's folder.
        labels: For each box's id, its class or ``none of these``. None says only that its present
            label or suggestion is wrong.
        rater: Whose verdicts these are.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=1, years=[2015]))
        >>> camit.give_verdicts("ds", {1: "estate"}, rater="ada")
        >>> row = camit.read_rows("ds")[0]
        >>> row["label"], row["labelled_by"]
        ('estate', 'raters: ada')
    """
    with open_catalog(dataset) as catalog:
        given, rater = [], clean_name(rater).casefold()
        for box, label in labels.items():
            shown = verdicts.shown_label(catalog, int(box))
            if shown is None:
                raise InputError(f"{dataset} has no box {box}. `read_rows` gives the ids.")
            correction = (label is not None and clean_name(str(label))) or None
            given.append(Entry(str(int(box)), rater, "verdict", shown, correction))
        known = class_names(catalog)
        verdicts.record(catalog, given)
    typed = [entry.label for entry in given if entry.label]
    for name, near in near_names(typed, known).items():
        warnings.warn(how_to_merge(name, near, dataset), stacklevel=2)


def rename(dataset: str | Path, old: str, new: str) -> int:
    """Rename a class in all labels, verdicts and suggestions, or merge it into another.

    A model follows at its next update from this data set.

    Args:
        dataset: The data set's folder.
        old: The class's name now.
        new: Its new name. If that is a class already, the two become one.

    Returns:
        How many boxes had the old name as their label.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> _ = camit.import_photos("ds", write_cars("cars", per_cell=2, years=[2015]))
        >>> camit.rename("ds", "synthetic van", "van")
        2
    """
    new = clean_name(new)
    if not new or new == NONE:
        raise InputError(f"A class cannot be called {new!r}. Choose another name.")
    verdicts.check_class_name(new)
    with open_catalog(dataset, write=True) as catalog:
        old = choose({name: name for name in sorted(class_names(catalog))}, old, "class")
        count = rename_class(catalog, old, new)
        catalog.commit("rename")
    return count


def accept(dataset: str | Path, *, precision: float = 0.98, seed: int = 0) -> Acceptance:
    """Accept the sure suggestions in bulk, once an audit confirms their precision.

    The first call fixes which suggestions, and draws a random sample of them. Judge that on the
    review page or with `give_verdicts`, and call it again. Accepted labels say in ``labelled_by``
    that a model gave them.

    Args:
        dataset: The data set's folder.
        precision: The least share of right labels, to be shown with 95% confidence.
        seed: Of the sample.

    Returns:
        Whether the audit is waiting, has passed or has failed, with its figures.

    Examples:
        >>> import camit
        >>> from pathlib import Path
        >>> from camit.collect.synthetic import write_cars
        >>> vans = write_cars("cars", per_cell=40, years=[2015]).parent / "photos/synthetic van"
        >>> rows = "".join(f"{path},van,0.99\\n" for path in vans.rglob("*.png"))
        >>> _ = Path("predicted.csv").write_text("item,label,confidence\\n" + rows)
        >>> _ = camit.import_photos("ds", "predicted.csv")
        >>> audit = camit.accept("ds", precision=0.8)
        >>> audit.state, len(audit.sample)
        ('waiting', 14)
        >>> camit.give_verdicts("ds", dict.fromkeys(audit.sample, "van"))
        >>> camit.accept("ds", precision=0.8).accepted
        26
    """
    with open_catalog(dataset, write=True) as catalog:
        return accept_sure(catalog, precision, seed)
