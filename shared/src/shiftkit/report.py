"""One HTML file that opens offline: tables, plots, pictures and the run's whole configuration."""

import base64
import io
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from .results import ResultTable, environment, plain
from .state import atomic_write

# Okabe and Ito's colours, which stay apart under colour blindness, and three more.
COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31",
    "#999999", "#1f2937",
)  # fmt: skip
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.titlesize": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # the browser's fonts cover users' scripts; matplotlib's do not
    "svg.hashsalt": "report",
    "text.parse_math": False,  # a class named "$5" is text
}


@dataclass(frozen=True)
class Picture:
    """A JPEG with a caption and a smaller second line. A wide one takes the page's width."""

    jpeg: bytes
    caption: str
    detail: str = ""
    wide: bool = False


class Report:
    """Collects sections in order and writes them as one page. All text is escaped."""

    def __init__(self, title: str, summary: str, config: Mapping[str, Any]) -> None:
        self.title = title
        self.summary = summary
        self.config = config
        self._sections: list[dict[str, Any]] = []

    def table(self, table: ResultTable) -> None:
        self._sections.append({"title": table.title, "note": table.note, "table": table})

    @contextmanager
    def figure(self, title: str, note: str = "", *, height: float = 3.2) -> Iterator[Figure]:
        """Draw on a figure in the house style; it joins the page when the block ends."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(10, height), layout="constrained")
            yield figure
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        self._sections.append({"title": title, "note": note, "svg": svg.getvalue()})

    def gallery(self, title: str, pictures: Sequence[Picture], note: str = "") -> None:
        self._sections.append({"title": title, "note": note, "pictures": pictures})

    def write(self, path: Path) -> None:
        templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
        template = Path(__file__).with_name("report.html").read_text("utf-8")
        page = templates.from_string(template).render(
            report=self,
            sections=self._sections,
            settings=list(_flatten({**plain(self.config), "environment": environment()})),
        )
        with atomic_write(path) as file:
            file.write(page.encode(errors="replace"))


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, dict) and not prefix:
            yield from _flatten(value, f"{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text
