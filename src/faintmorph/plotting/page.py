"""One self-contained HTML page of text, tables, figures and galleries, and their export as files."""

import base64
import io
import math
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from PIL import Image

from faintmorph._version import __version__
from faintmorph.plotting.plots import Plot, png
from faintmorph.runtime.atomic import atomic_write

_LATEX = str.maketrans(
    {**{each: f"\\{each}" for each in "&%$#_{}"}, "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\^{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"\N{EN DASH}": "--", "\N{GREEK SMALL LETTER EPSILON}": r"$\epsilon$"}
)


@dataclass(frozen=True)
class Thumbnail:
    pixels: np.ndarray  #: uint8 (y, x, 3)
    lines: list[str]


@dataclass(frozen=True)
class Gallery:
    """Rows of thumbnails, by heading. A None leaves a gap."""

    rows: dict[str, list[Thumbnail | None]] = field(repr=False)
    columns: list[str] = field(default_factory=list)

    def _repr_png_(self) -> bytes:
        return png(gallery_figure(self))


@dataclass(frozen=True)
class Item:
    """`name` is its key in `Page.items`, and its file name when exported."""

    name: str
    caption: str
    content: Table | Figure | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    """What `report` and `evaluate` return. `notices` stand above the summary."""

    title: str
    notices: list[str]
    summary: list[str]
    sections: list[Section] = field(repr=False)
    provenance: dict[str, Any]

    @property
    def items(self) -> dict[str, Any]:
        """Every astropy table, matplotlib figure and gallery, by name."""
        return {item.name: item.content for section in self.sections for item in section.items}

    def html(self) -> str:
        environment = Environment(loader=PackageLoader("faintmorph", "data"), autoescape=True, trim_blocks=True)
        environment.filters.update(cell=cell, picture=_data_uri)
        environment.tests.update(
            table=lambda each: isinstance(each, Table), gallery=lambda each: isinstance(each, Gallery)
        )
        return environment.get_template("page.html").render(page=self, version=__version__)

    def _repr_html_(self) -> str:
        """In a notebook: the page, in a frame that keeps its styles to itself."""
        return f'<iframe sandbox srcdoc="{escape(self.html())}" style="width: 100%; height: 40rem; border: 0"></iframe>'

    def write(self, path: Path) -> None:
        with atomic_write(path) as scratch:
            scratch.write_text(self.html(), "utf-8")

    def export(self, folder: Path) -> None:
        """Save each figure and gallery as PDF, and each table as ECSV and LaTeX."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.items.items():
            if isinstance(content, Table):
                content.write(folder / f"{name}.ecsv")
                (folder / f"{name}.tex").write_text(_latex(content), "utf-8")
            else:
                (gallery_figure(content) if isinstance(content, Gallery) else content).savefig(folder / f"{name}.pdf")


def cell(value: Any, form: str | None = None) -> str:
    """A table's value as text. `form` is its column's format, if it has one."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        return "\N{EN DASH}" if math.isnan(value) else format(value, form or ".3f")
    return str(value)


def rows_table(rows: list[dict[str, Any]], form: str | None = None) -> Table:
    """A table from dicts that share their keys. `form` is the format of its floats."""
    table = Table({key: [row[key] for row in rows] for key in rows[0]}) if rows else Table()
    for column in table.itercols():
        column.format = form if column.dtype.kind == "f" else None
    return table


def _latex(table: Table) -> str:
    def line(values: Any) -> str:
        cells = map(cell, values, (column.format for column in table.itercols()))
        return " & ".join(each.translate(_LATEX) for each in cells) + r" \\"

    alignment = "".join("l" if column.dtype.kind in "US" else "r" for column in table.itercols())
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", line(table.colnames), r"\hline"]
    return "\n".join([*head, *map(line, table), r"\hline", r"\end{tabular}", ""])


def _data_uri(content: Figure | np.ndarray) -> str:
    buffer = io.BytesIO()
    if isinstance(content, Figure):
        buffer.write(png(content))
    else:
        Image.fromarray(content).save(buffer, "png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def gallery_figure(gallery: Gallery) -> Figure:
    """A gallery as a matplotlib figure."""
    rows, columns = max(1, len(gallery.rows)), max([1, *map(len, gallery.rows.values())])
    figure = Plot(figsize=(1.5 * columns + 0.4, 1.5 * rows + 0.3), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for axes, title in zip(grid[0], gallery.columns, strict=False):
        axes.set_title(title, fontsize=8)
    for line, (heading, thumbnails) in zip(grid, gallery.rows.items(), strict=False):
        line[0].set_ylabel(heading, fontsize=7, parse_math=False)
        for axes, thumbnail in zip(line, thumbnails, strict=False):
            if thumbnail:
                axes.imshow(thumbnail.pixels)
                axes.text(
                    0.03,
                    0.03,
                    "\n".join(thumbnail.lines),
                    color="w",
                    size=5.5,
                    transform=axes.transAxes,
                    parse_math=False,
                )
    return figure
