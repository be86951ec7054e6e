"""One self-contained HTML page of text, tables, figures and galleries, and their export as files."""

import base64
import io
import re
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
from faintmorph.plotting.plots import NotebookFigure, png, save_figure
from faintmorph.plotting.table_text import cell_text, latex_table
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import printable


@dataclass(frozen=True)
class Thumbnail:
    """A small colour image of one galaxy, with its caption."""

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
    """A table, a figure or a gallery. `name` is its key in `Page.items`, and its file name when exported."""

    name: str
    caption: str
    content: Table | Figure | Gallery


@dataclass(frozen=True)
class Section:
    """A heading, with paragraphs of text and then items."""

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
        """The page as one HTML document, with its images inside it."""
        environment = Environment(loader=PackageLoader("faintmorph", "data"), autoescape=True, trim_blocks=True)
        environment.filters.update(cell_text=cell_text, data_uri=_data_uri)
        environment.tests.update(
            table=lambda each: isinstance(each, Table), gallery=lambda each: isinstance(each, Gallery)
        )
        return printable(environment.get_template("page.html").render(page=self, version=__version__))

    def _repr_html_(self) -> str:
        """In a notebook: the page, in a frame that keeps its styles to itself."""
        return f'<iframe sandbox srcdoc="{escape(self.html())}" style="width: 100%; height: 40rem; border: 0"></iframe>'

    def write(self, path: Path) -> None:
        """Save the page as an HTML file."""
        with atomic_write(Path(path)) as scratch:
            scratch.write_text(self.html(), "utf-8")

    def export(self, folder: Path) -> None:
        """Save each figure and gallery as PDF, and each table as ECSV and LaTeX."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.items.items():
            stem = re.sub(r"[^\w-]", "_", name)  # an item may be named after a user's column, such as "bar/ring"
            if isinstance(content, Table):
                content.write(folder / f"{stem}.ecsv")
                (folder / f"{stem}.tex").write_text(latex_table(content), "utf-8")
            else:
                figure = gallery_figure(content) if isinstance(content, Gallery) else content
                save_figure(figure, folder / f"{stem}.pdf")


def _data_uri(content: Figure | np.ndarray) -> str:
    """A figure or a thumbnail's pixels as the address of a PNG image that holds the image itself."""
    buffer = io.BytesIO()
    if isinstance(content, Figure):
        buffer.write(png(content))
    else:
        Image.fromarray(content).save(buffer, "png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def gallery_figure(gallery: Gallery) -> Figure:
    """A gallery as a matplotlib figure."""
    rows, columns = max(1, len(gallery.rows)), max([1, *map(len, gallery.rows.values())])
    figure = NotebookFigure(figsize=(1.5 * columns + 0.4, 1.5 * rows + 0.3), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for axes, title in zip(grid[0], gallery.columns, strict=False):
        axes.set_title(title, fontsize=8)
    for row_of_axes, (heading, thumbnails) in zip(grid, gallery.rows.items(), strict=False):
        row_of_axes[0].set_ylabel(heading, fontsize=7, parse_math=False)
        for axes, thumbnail in zip(row_of_axes, thumbnails, strict=False):
            if thumbnail:
                axes.imshow(thumbnail.pixels)
                caption = "\n".join(thumbnail.lines)
                axes.text(0.03, 0.03, caption, color="w", size=5.5, transform=axes.transAxes, parse_math=False)
    return figure
