"""What `classify` tells its user: the plan of a dry run, and the counts at the end of a real one."""

import re
from typing import Any

import numpy as np
from astropy.table import Table

from faintmorph.images.entries import Inventory
from faintmorph.images.inventory_table import COLUMNS, inventory_rows
from faintmorph.images.tally import tally_lines
from faintmorph.measure.seeing import Origin
from faintmorph.pipeline.catalogue import Catalogue
from faintmorph.pipeline.mode import Mode
from faintmorph.pipeline.running import local_workers
from faintmorph.runtime.errors import printable
from faintmorph.runtime.paths import absolute
from faintmorph.runtime.remote.transfers import learn_states
from faintmorph.runtime.remote.urls import urls_among
from faintmorph.runtime.zipped import is_zipped

_START_UP_SECONDS = 1
_SHOWN_ROWS = 60
_PSF_ORIGINS = {
    Origin.OPTION: "given by --psf",
    Origin.COLUMN: "given by --psf-column",
    Origin.PSF_IMAGE: "read from the images' PSF extensions or files",
    Origin.SEEING_MAP: "read from the survey's seeing maps",
    Origin.STARS: "measured from the images' stars",
    Origin.HEADER: "read from a header card",
    Origin.ASSUMED: "only assumed",
}


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _shared_folder(paths: list[str]) -> str:
    """The folder in which all these paths or URLs lie, with its last slash; "" if there is none."""
    ends = [slash.end() for slash in re.finditer(r"(?<![:/])/|\\", paths[0].partition("?")[0])]
    folders = (paths[0][:end] for end in reversed(ends))
    return next((folder for folder in folders if all(path.startswith(folder) for path in paths)), "")


def inventory_lines(inventory: Inventory) -> list[str]:
    """The start of the inventory, as a table in text. The folder that its files share is named once."""
    rows = inventory_rows(inventory)
    paths = [str(absolute(row[0])) for row in rows]
    folder = _shared_folder(paths)
    cells = ((path.removeprefix(folder), *row[1:]) for path, row in zip(paths[:_SHOWN_ROWS], rows, strict=False))
    shown = [COLUMNS, *(tuple(map(printable, row)) for row in cells)]
    widths = [max(map(len, cells)) for cells in zip(*shown, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in shown]
    more = (
        [f"... and {_rows(len(rows) - _SHOWN_ROWS)} more, which --inventory FILE saves."] if rows[_SHOWN_ROWS:] else []
    )
    return [f"The inventory of {printable(folder[:-1] or folder) or 'the images'}:", *lines, *more]


def usage_lines(mode: Mode) -> list[str]:
    """What was used of the files, and what was passed over. Arrays have no such lines."""
    return list(map(printable, tally_lines(mode.tally))) if mode.tally else []


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{count} bytes"


def _to_fetch(mode: Mode) -> tuple[int, list[str]]:
    """The bytes that the tasks would download, and lines that say so if they have any URL."""
    urls = urls_among(url for unit in mode.units for url in unit.urls)
    learn_states(urls)
    sizes = [url.state.size for url in urls if url.state and url.state.size is not None]
    unknown = f", and {len(urls) - len(sizes):,} of unknown size" if len(sizes) < len(urls) else ""
    lines = [f"To fetch: {_size(sum(sizes))} in {len(sizes):,} file(s){unknown}."] if urls else []
    whole = [url.state.size or 0 for url in urls if url.state and (is_zipped(url) or not url.state.ranged)]
    if whole and mode.name != "stamps":
        lines.append(
            f"Of that, {_size(sum(whole))} cannot be read in parts, and so is also downloaded for its headers. "
            "They are now cached; a run without them fetches up to twice as much."
        )
    return sum(sizes), lines


def plan(mode: Mode, workers: int | None) -> tuple[Table, list[str]]:
    """A table of the tasks and their problems, and the lines that describe it."""
    rows = [(name, 0, "", printable(cause)) for name, cause in mode.problems.items()]
    for unit in mode.units:
        absent = [band for band in mode.options.bands if any(unit.bands) and band not in unit.bands]
        problem = f"lacks band {', '.join(absent)}" if absent else ""
        rows.append((unit.name, unit.galaxies, ",".join(unit.bands), problem))
    count = local_workers(mode, mode.units, workers)
    seconds = _START_UP_SECONDS + sum(unit.seconds for unit in mode.units) / count
    table = Table(rows=rows or None, names=("TILE", "GALAXIES", "BANDS", "PROBLEM"), dtype=(str, int, str, str))
    to_fetch, fetch_lines = _to_fetch(mode)
    table.meta.update(SECONDS=round(seconds), WORKERS=count, NPROBLEM=len(mode.problems), FETCH=to_fetch)
    besides = ", besides the downloads" if fetch_lines else ""
    return table, [
        *usage_lines(mode),
        *mode.notes,
        *(f"{name}: {problem}" for name, _, _, problem in rows if problem),
        *fetch_lines,
        f"{len(mode.units):,} tasks. Estimated time: {_duration(seconds)} with {count} worker(s){besides}. "
        "Nothing was run.",
    ]


def psf_line(catalogue: Catalogue) -> list[str]:
    """Where the PSFs came from, if any row has one."""
    counts = np.bincount(catalogue.rows.predictions["psf_origin"], minlength=len(Origin) + 1)
    used = [origin for origin in Origin if counts[origin]]
    if not used:
        return []
    parts = [_PSF_ORIGINS[origin] + (f" for {_rows(counts[origin])}" if len(used) > 1 else "") for origin in used]
    advice = " Too few stars were found; --psf gives the seeing." if Origin.ASSUMED in used else ""
    return [f"The PSF was {'; '.join(parts)}.{advice}"]


def classes_text(header: dict[str, Any]) -> str:
    """How many rows have each class."""
    return (
        f"{header['NETG']:,} early type, {header['NLTG']:,} late type; {header['NEDGEON']:,} edge-on; "
        f"{header['NUNCLASS']:,} not classified"
    )


def counts_line(catalogue: Catalogue, header: dict[str, Any], seconds: float) -> str:
    """How many rows have each class, and why the others have none."""
    reasons = ", ".join(f"{count:,} {name}" for name, count in catalogue.refusals().items())
    return f"{header['NROWS']:,} rows in {seconds:.1f} s: {classes_text(header)}" + (
        f" ({reasons})." if reasons else "."
    )
