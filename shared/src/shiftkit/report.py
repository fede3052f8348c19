"""One HTML file that opens offline: tables, plots, pictures and the run's whole configuration."""

import base64
import io
import json
import re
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
from matplotlib.text import Text

from .glossary import METHOD_COLUMNS, METHODS, TERMS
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
    """Collects sections in order and writes them as one page. All text is escaped.

    Args:
        title: The page's heading.
        summary: What was done, and how to read the page.
        config: The run's settings, which close the page.
        finding: One sentence that says what was found. It opens the page.
        terms: Explanations beyond those of the glossary, by term. Each term is explained under
            the first paragraph, table or figure that uses it.
    """

    def __init__(
        self,
        title: str,
        summary: str,
        config: Mapping[str, Any],
        *,
        finding: str = "",
        terms: Mapping[str, str] | None = None,
    ) -> None:
        self.title = title
        self.summary = summary
        self.config = config
        self.finding = finding
        self.terms = {**TERMS, **(terms or {})}
        self._methods: set[str] = set()
        self._sections: list[dict[str, Any]] = []

    def table(self, table: ResultTable) -> None:
        """Add a table, with all of its rows."""
        columns = [i for i, name in enumerate(table.columns) if name in METHOD_COLUMNS]
        # A name may have settings or an encoder after it, as in "costa:views=8".
        names = (re.split("[: ]", row[i])[0] for row in table.rows for i in columns)
        methods = {name: METHODS[name] for name in names if name in METHODS}
        new = {name: text for name, text in methods.items() if name not in self._methods}
        self._methods.update(new)
        self._add(table.title, table.note, table.columns, table=table, methods=new)

    @contextmanager
    def figure(self, title: str, note: str = "", *, height: float = 3.2) -> Iterator[Figure]:
        """Draw on a figure in the house style. It joins the page at the end of the block."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(10, height), layout="constrained")
            yield figure
            svg = _svg(figure)
            words = [text.get_text() for text in figure.findobj(Text)]
        self._add(title, note, words, svg=svg)

    def gallery(self, title: str, pictures: Sequence[Picture], note: str = "") -> None:
        """Add a grid of pictures."""
        self._add(title, note, (), pictures=pictures)

    def write(self, path: Path) -> None:
        """Write the page, atomically."""
        unexplained = dict(self.terms)

        def explain(*texts: str) -> dict[str, str]:
            text = "\n".join(texts)
            used = [t for t in unexplained if re.search(rf"(?<!\w){re.escape(t)}(?!\w)", text)]
            return {term: unexplained.pop(term) for term in sorted(used, key=text.index)}

        opening_terms = explain(self.finding, self.summary)
        sections = [{**section, "terms": explain(*section["words"])} for section in self._sections]
        templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
        templates.filters["split_code"] = re.compile("`([^`]+)`").split
        templates.filters["split_spread"] = lambda cell: [
            *re.split(r" (?=[±(])", cell, maxsplit=1),
            "",
        ][:2]
        template = Path(__file__).with_name("report.html").read_text("utf-8")
        page = templates.from_string(template).render(
            report=self,
            opening_terms=opening_terms,
            sections=sections,
            settings=list(_flatten({**plain(self.config), "environment": environment()})),
        )
        with atomic_write(path) as file:
            file.write(page.encode(errors="replace"))

    def _add(self, title: str, note: str, words: Sequence[str], **content: Any) -> None:
        section = {"title": title, "note": note, "words": [title, *words, note], **content}
        self._sections.append(section)


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, dict) and not prefix:
            yield from _flatten(value, f"{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text
