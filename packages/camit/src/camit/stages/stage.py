"""A stage is one class that declares its settings, its columns and its rules.

List it in `camit.pipeline.plan`. Its section of ``camit.toml``, its columns in the catalogue, its
command, its row in ``camit status`` and its pictures in the report all follow from that::

    class BlurSettings(Section):
        least: float = 0.1

    class Blur(PhotoStage):
        name = "blur"
        help = "Drop blurred crops."
        sections = {"blur": BlurSettings}
        columns = {"boxes.sharpness": "REAL"}
        rules = (Threshold("sharpness", "below", "least", "'blurred'"),)

        def compute(self, jobs, photos):
            return [[sharpness(photo, box) for box in job] for job, photo in zip(jobs, photos)]
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..dataset.catalog import Catalog
from ..dataset.rules import Drop, Table, Threshold
from ..dataset.settings import Common, Section
from ..listing import Listing


@dataclass
class Stage(ABC):
    """One step of ``camit build``, and a command of its own.

    Attributes:
        name: Its command, and its name under ``stages``.
        help: The first line of its command's help.
        sections: Its sections of ``camit.toml``, each with what makes its defaults.
        paper: For each section, where the paper's settings differ from the defaults.
        columns: What it stores, with the SQL types. The first is empty for what it has yet to do.
        rules: What it drops, in order.
        thresholds: Any settings that `rejudge` reads, beside those that the rules name.
        unit: What ``camit status`` counts for it. A stage without one drops nothing.
        by_default: Whether ``camit build`` runs it unless told otherwise.
        by_photo: Whether it works photo by photo, and so can run on Ray and be redone.
    """

    settings: Common
    device: str = "auto"

    name: ClassVar[str]
    help: ClassVar[str]
    sections: ClassVar[Mapping[str, Callable[[], Section]]] = {}
    paper: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    columns: ClassVar[Mapping[str, str]] = {}
    rules: ClassVar[Sequence[Threshold | Drop]] = ()
    thresholds: ClassVar[Sequence[str]] = ()
    unit: ClassVar[Table | None] = None
    by_default: ClassVar[bool] = False
    by_photo: ClassVar[bool] = False

    @abstractmethod
    def run(
        self, catalog: Catalog, *, ray: str | None = None, redo: bool = False
    ) -> Listing | None:
        """Do what is left to do. A stage that labels has results of its own."""

    @classmethod
    def unmeasured(cls) -> str:
        """The SQL condition for what has no result yet."""
        return f"{next(iter(cls.columns))} IS NULL"

    @classmethod  # noqa: B027
    def rejudge(cls, catalog: Catalog) -> None:
        """After a change of thresholds, and before the rules: update what they read."""

    @classmethod  # noqa: B027
    def check_installed(cls) -> None:
        """Raise if an extra is missing: now, not after hours of the stages before it."""
