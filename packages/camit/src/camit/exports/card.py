"""The data card: counts, licences, credit and where the labels came from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .._shared.results import ResultTable
from ..support.listing import by_class_and_year
from .formats import UNSPLIT
from .rows import Picture

_OWNERS = 50
_WITHOUT = {"split": UNSPLIT, "labelled_by": "no label"}


@dataclass
class Card:
    cells: Counter[tuple[str, int]] = field(default_factory=Counter)
    counts: dict[str, Counter[str]] = field(
        default_factory=lambda: {
            key: Counter() for key in ("split", "labelled_by", "licence", "owner")
        }
    )
    unsearched: int = 0

    def counting(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """Pass the pictures on, and count them on the way."""
        for picture in pictures:
            self.unsearched += not picture.searched
            for fields in picture.fields:
                self.cells[fields["label"] or "", fields["year"]] += 1
                for key, counter in self.counts.items():
                    counter[fields[key] or _WITHOUT.get(key, "not recorded")] += 1
            yield picture

    def table(self, key: str, title: str, note: str = "") -> ResultTable:
        rows = [[name, f"{n:,}"] for name, n in self.counts[key].most_common(_OWNERS)]
        return ResultTable(title, [key.replace("_", " ").capitalize(), "Boxes"], rows, note)

    def text(self, form: str) -> str:
        """Markdown. For Parquet it opens with the header that tells `datasets` of the splits."""
        splits = "".join(
            f"  - split: {s}\n    path: data/{s}-*.parquet\n" for s in sorted(self.counts["split"])
        )
        header = ""
        if form == "parquet":
            header = f"---\nconfigs:\n- config_name: default\n  data_files:\n{splits}---\n\n"
        years = [year for _, year in self.cells]
        faces = (
            f"{self.unsearched:,} images were not searched for faces."
            if self.unsearched
            else (
                "The faces that a detector found are blurred. "
                "It may have missed some, and number plates are not blurred."
            )
        )
        tables = [
            self.table("split", "Splits"),
            self.table("labelled_by", "Where the labels come from"),
            self.table(
                "licence",
                "Licences",
                "Each photo keeps its own. Cropping and blurring change a photo, which an ND "
                "licence does not allow you to share.",
            ),
            self.table(
                "owner",
                "Credit",
                f"Up to {_OWNERS} owners are listed here. Each record names its own owner, "
                "licence and address.",
            ),
            by_class_and_year(
                "Boxes by class and year",
                {cell: f"{n:,}" for cell, n in sorted(self.cells.items())},
            ),
        ]
        sections = ""
        for table in tables:
            sections += f"\n## {table.title}\n\n{table.markdown()}"
            if table.note:
                sections += f"\n{table.note}\n"
        return (
            f"{header}# Data card\n\n{self.cells.total():,} boxes of "
            f"{len({c for c, _ in self.cells if c}):,} "
            f"classes, from {min(years)} to {max(years)}, exported by camit as `{form}`. "
            f"{faces}\n{sections}"
        )
