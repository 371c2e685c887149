"""A page as a list of blocks, written as offline HTML or as Markdown. All text is escaped."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from tfbert._base.errors import clip

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 60rem; margin: 2rem auto;
       padding: 0 1rem; background: #fff }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae1 }
.lead { font-size: 1.2rem; background: #f1f4f8; padding: .8rem 1rem; border-radius: 6px }
.table { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-size: .9rem;
        font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem .7rem; border-bottom: 1px solid #e3e7ec }
td, p { overflow-wrap: break-word }
td { max-width: 34rem; vertical-align: top }
.short { white-space: nowrap }
pre { background: #f1f4f8; padding: .8rem 1rem; white-space: pre-wrap; overflow-wrap: anywhere }
mark { color: inherit; border-radius: 3px }
img { max-width: 100% }
"""
_FOR = "245 140 30"
_AGAINST = "60 140 230"
_FAINTEST = 0.15  # of the weights that are coloured, as a share of the heaviest
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    lead: bool = False


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Highlighted:
    """A table's cell, whose parts are coloured by their weights."""

    parts: Sequence[tuple[str, float]]

    def __str__(self) -> str:
        return "".join(text for text, _ in self.parts)


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[[Any], None]  # is given matplotlib's axes
    height: float = 3.2


Element = Heading | Text | Code | Grid | Plot


def legend(axes: Any, *lines_and_names: Any) -> None:
    axes.legend(*lines_and_names, loc="upper left", bbox_to_anchor=(1, 1))


def to_html(title: str, blocks: Sequence[Element]) -> str:
    body = "\n".join(map(_html, blocks))
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
    )


def to_markdown(title: str, blocks: Sequence[Element]) -> str:
    """Plots are left out."""
    parts = [f"# {_plain(title)}", *map(_markdown, blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def to_text(blocks: Sequence[Element]) -> str:
    """For a terminal. Plots are left out, and long cells are cut."""
    parts = [_aligned(b) if isinstance(b, Grid) else getattr(b, "text", "") for b in blocks]
    return "\n\n".join(filter(None, parts))


def _aligned(grid: Grid) -> str:
    rows = [
        [clip(" ".join(str(cell).split())) for cell in row] for row in (grid.header, *grid.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _html(block: Element) -> str:
    match block:
        case Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case Text(text, lead):
            return f'<p class="lead">{escape(text)}</p>' if lead else f"<p>{escape(text)}</p>"
        case Code(text):
            return f"<pre>{escape(text)}</pre>"
        case Grid(header, rows):
            lines = [_cells("th", header), *(_cells("td", row) for row in rows)]
            return f'<div class="table"><table>{"".join(lines)}</table></div>'
        case Plot(title):
            return (
                f'<p><img alt="{escape(title)}" src="data:image/svg+xml;base64,{_svg(block)}"></p>'
            )


def _cells(tag: str, cells: Sequence[object]) -> str:
    html = ""
    for cell in cells:
        attribute = ' class="short"' if len(str(cell)) <= 16 else ""
        content = _marked(cell) if isinstance(cell, Highlighted) else escape(str(cell))
        html += f"<{tag}{attribute}>{content}</{tag}>"
    return f"<tr>{html}</tr>\n"


def _marked(cell: Highlighted) -> str:
    heaviest = max(abs(weight) for _, weight in cell.parts)
    html = ""
    for text, weight in cell.parts:
        if abs(weight) <= _FAINTEST * heaviest:
            html += escape(text)
            continue
        colour = f"rgb({_FOR if weight > 0 else _AGAINST} / {0.7 * abs(weight) / heaviest:.2f})"
        html += f'<mark style="background: {colour}" title="{weight:+.2f}">{escape(text)}</mark>'
    return html


def _markdown(block: Element) -> str:
    match block:
        case Heading(text):
            return f"## {_plain(text)}"
        case Text(text, lead):
            return f"**{_plain(text)}**" if lead else _plain(text)
        case Code(text):
            return "\n".join(f"    {line}" for line in text.splitlines())
        case Grid(header, rows):
            lines = [header, ["---"] * len(header), *rows]
            return "\n".join("| " + " | ".join(_plain(str(c)) for c in row) + " |" for row in lines)
        case Plot():
            return ""


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _svg(plot: Plot) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "tfbert",
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style), io.BytesIO() as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure = Figure((9, plot.height), layout="constrained")
        axes = figure.subplots()
        axes.set_title(plot.title, loc="left")
        plot.draw(axes)
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        return base64.b64encode(file.getvalue()).decode()
