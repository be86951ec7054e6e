"""`cutouts`: a FITS stamp for each row of a catalogue, and a label table for `train`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import fits
from astropy.table import Table

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import LABELS, find_column
from faintmorph.catalogs.tables import TableLike, open_table
from faintmorph.catalogs.writing import write_table
from faintmorph.errors import IncompleteRunError, InputError, SettingError
from faintmorph.imaging.headers import band_list
from faintmorph.imaging.limits import MAX_STAMP_SIDE
from faintmorph.imaging.stamps import Pixels
from faintmorph.imaging.surveys import Survey, built_in, load_survey
from faintmorph.imaging.tiles import Plane, Tile
from faintmorph.outputs import PathLike, as_list, claim, staged
from faintmorph.pipeline.executors import run_tasks, worker_count
from faintmorph.pipeline.galaxies import ColumnChoices, Galaxies, read_galaxies
from faintmorph.pipeline.index import Index, build_index
from faintmorph.pipeline.plan import assign, rows_by_tile
from faintmorph.pipeline.tasks import open_tile
from faintmorph.progress import progress_bar, say

_FIELD = 20  # half-light radii: enough for the paper's estimate of the noise
_MIN_SIDE, _SIDE_WITH_NO_RADIUS = 33, 257
_COPIED = {**LABELS, "z": ["z", "z_spec", "redshift"]}
_UNFINISHED = "INCOMPLETE.txt"
_BAD_RADIUS = "its radius is missing or absurd"


def _side(radius: float, size: int | None) -> int:
    """An odd number of pixels, or 0 if the radius cannot be used."""
    if size:
        return size
    return max(_MIN_SIDE, math.ceil(_FIELD * radius) | 1) if 0 < _FIELD * radius < MAX_STAMP_SIDE else 0


def read_box(image: Pixels, x: float, y: float, side: int) -> tuple[np.ndarray, int, int]:
    """The square of whole pixels about (x, y), with NaN off the image, and its corner (left, bottom)."""
    left, bottom = (math.floor(at - side / 2 + 1) for at in (x, y))
    box = np.full((side, side), np.nan, np.float32)
    part = image[max(bottom, 0) : max(bottom + side, 0), max(left, 0) : max(left + side, 0)]
    box[max(-bottom, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return box, left, bottom


def _header(plane: Plane, left: int, bottom: int) -> fits.Header:
    header = fits.Header(list(plane.wcs.items()))
    header.update(CRPIX1=header.get("CRPIX1", 0) - left, CRPIX2=header.get("CRPIX2", 0) - bottom)
    if plane.zero_point is not None:
        header["MAGZERO"] = plane.zero_point
    return header


def _stamp(tile: Tile, boxes: list[tuple[np.ndarray, int, int]]) -> fits.HDUList:
    """A cube if the bands share a grid and a zero point; otherwise one extension each, with its own header."""
    first = tile.reference
    if all(plane.same_grid(first) and plane.zero_point == first.zero_point for plane in tile.planes):
        header, bands = _header(first, *boxes[0][1:]), [plane.band for plane in tile.planes]
        if all(bands):
            header["BANDS" if len(bands) > 1 else "BAND"] = ("," if max(map(len, bands)) > 1 else "").join(bands)
        return fits.HDUList(
            [fits.PrimaryHDU(np.stack([box for box, _, _ in boxes]) if len(boxes) > 1 else boxes[0][0], header)]
        )
    hdus = fits.HDUList([fits.PrimaryHDU()])
    for plane, (box, left, bottom) in zip(tile.planes, boxes, strict=True):
        hdus.append(fits.ImageHDU(box, _header(plane, left, bottom), "SCI"))
        hdus[-1].header["BAND"] = plane.band
    return hdus


def _cut_tile(
    tile: Tile, ra: np.ndarray, dec: np.ndarray, radii: np.ndarray | None, size: int | None, files: list[Path]
) -> list[str]:
    """Write one tile's stamps. For each row, returns why it has none, or ""."""
    causes = [""] * len(files)
    with open_tile(tile, ra, dec) as opened:
        for row in np.argsort(opened.y):
            side = _side(radii[row] if radii is not None else 0 if size else opened.measure(row)[0], size)
            if not side:
                causes[row] = _BAD_RADIUS if radii is not None else "no source was found to measure; pass --size"
                continue
            boxes = [read_box(image, x, y, max(1, round(side * zoom))) for image, x, y, zoom in opened.places(row)]
            if all(np.isnan(box).all() for box, _, _ in boxes):
                causes[row] = "it is wholly masked or uncovered"
            else:
                _stamp(tile, boxes).writeto(files[row])
    return causes


def _from_images(
    index: Index,
    galaxies: Galaxies,
    size: int | None,
    files: list[Path],
    workers: int | None,
    advance: Callable[[float], None],
) -> tuple[list[str], list[str]]:
    causes, failures = ["it lies on none of the images"] * len(galaxies), list(index.broken.values())
    plan = rows_by_tile(assign(index.tiles, galaxies.ra, galaxies.dec))

    def task(tile: Tile, rows: np.ndarray) -> Any:
        radii = galaxies.radii_in_pixels(rows, tile.reference.pixel_scale_arcsec)
        return partial(
            _cut_tile, tile, galaxies.ra[rows], galaxies.dec[rows], radii, size, [files[row] for row in rows]
        )

    tasks = ((number, task(index.tiles[number].tile, rows)) for number, rows in plan.items())
    count = min(worker_count(workers), len(plan)) if workers or len(galaxies) > 500 else 1
    for number, outcome in run_tasks(tasks, workers=count):
        if isinstance(outcome, BaseException):
            failures.append(str(outcome))
            outcome = [str(outcome)] * len(plan[number])
        for row, cause in zip(plan[number], outcome, strict=True):
            causes[row] = cause
        advance(len(plan[number]))
    return causes, failures


def _from_service(
    service: str | None,
    layer: str,
    bands: str,
    galaxies: Galaxies,
    size: int | None,
    files: list[Path],
    advance: Callable[[float], None],
) -> tuple[list[str], list[str]]:
    from faintmorph.pipeline.download import AT_ONCE, PIXEL_SCALE, SERVICE, Downloader, DownloadError

    radii = galaxies.radii_in_pixels(np.arange(len(galaxies)), PIXEL_SCALE)
    failures: list[str] = []

    def fetch(row: int) -> str:
        side = size or _SIDE_WITH_NO_RADIUS if radii is None else _side(radii[row], size)
        if not side or np.isnan(galaxies.ra[row]):
            return "its position is missing or impossible" if side else _BAD_RADIUS
        try:
            hdus = downloader.stamp(galaxies.ra[row], galaxies.dec[row], side)
        except (DownloadError, InputError) as error:
            failures.append(f"{service or SERVICE}: {error}")
            return str(error)
        finally:
            advance(1)
        if hdus is None:
            return f"it is off the footprint of {layer}"
        hdus.writeto(files[row], output_verify="silentfix")
        return ""

    with closing(Downloader(service or SERVICE, layer, bands)) as downloader, ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(fetch, range(len(galaxies)))), failures


def _file_names(ids: list[Any]) -> list[str]:
    """A unique whole number names its own file. Other ids keep their letters and digits, behind the row number."""
    repeats = Counter(ids)
    return [
        f"{each}.fits" if isinstance(each, int) and each >= 0 and repeats[each] == 1
        else f"{row + 1}+{re.sub('[^A-Za-z0-9]', '', str(each))[:60]}.fits"
        for row, each in enumerate(ids)
    ]  # fmt: skip


def cutouts(
    images: PathLike | Sequence[PathLike] | None = None,
    output: PathLike | None = None,
    *,
    catalog: TableLike,
    layer: str | None = None,
    size: int | None = None,
    bands: str | Sequence[str] | None = None,
    survey: PathLike | Survey | None = None,
    service: str | None = None,
    ra_column: str | None = None,
    dec_column: str | None = None,
    id_column: str | None = None,
    radius_column: str | None = None,
    radius_unit: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Table:
    """Write `output`/images/*.fits and labels.csv, from local `images` or from a `layer` of the Legacy Surveys service.

    Returns the label table, which copies any labels that the catalogue has. Rows with no stamp are in skipped.csv, with
    the cause. If tiles or downloads fail, the rest is written and `IncompleteRunError` is raised; call it again to go
    on.
    """
    if bool(images) == bool(layer) or output is None:
        raise SettingError("give an output folder, and either images or --layer")
    if size is not None and not 5 <= size <= MAX_STAMP_SIDE:
        raise SettingError(f"the size must be from 5 to {MAX_STAMP_SIDE} pixels, not {size}")
    if service and not re.match(r"https?://[^/\s]", service):
        raise SettingError(f"the service must be an http or https address, not {service!r}")
    folder = claim(output, overwrite=overwrite or Path(output, _UNFINISHED).exists(), folder=True)
    profile, wanted = load_survey(survey) if survey else None, band_list(bands)
    index = build_index(as_list(images), profile, wanted, workers) if images else None
    source = open_table(catalog)
    labels = {name: found for name, aliases in _COPIED.items() if (found := find_column(source, aliases))}
    choices = ColumnChoices(
        ra_column, dec_column, id_column, "none", "none" if size else radius_column, radius_unit, list(labels.values())
    )
    galaxies = read_galaxies(source, choices, profile or (index.survey if index else built_in()["legacy"]))
    ids = galaxies.copied[galaxies.id] if galaxies.id else pa.array(np.arange(1, len(galaxies) + 1))
    names = _file_names(ids.to_pylist())

    with staged(folder) as scratch, progress_bar("Cutting", len(galaxies), show=progress) as advance:
        (scratch / "images").mkdir(parents=True)
        files = [scratch / "images" / name for name in names]
        if index:
            causes, failures = _from_images(index, galaxies, size, files, workers, advance)
        else:
            usual = "gri" if str(layer).startswith("des") else "grz"
            causes, failures = _from_service(
                service, str(layer), "".join(wanted) or usual, galaxies, size, files, advance
            )
        columns = {"file": pa.array([f"images/{name}" for name in names], pa.string()), "id": ids}
        columns |= {name: pa.nulls(len(names), pa.int8()) for name in ("ltg", "edge_on")}
        for name, found in labels.items():
            values = galaxies.copied[found]
            unknown = name in ("ltg", "edge_on") and pa.types.is_signed_integer(values.type)
            columns[name] = pc.if_else(pc.less(values, 0), None, values) if unknown else values
        table = pa.table({**columns, "ra": galaxies.ra, "dec": galaxies.dec})
        made = np.array([not cause for cause in causes], bool)
        skipped = table.select(["id", "ra", "dec"]).append_column("cause", pa.array(causes, pa.string())).filter(~made)
        write_table(lambda: [table.filter(made)], scratch / "labels.csv")
        write_table(lambda: [skipped], scratch / "skipped.csv")
        if failures:
            (scratch / _UNFINISHED).write_text("\n".join(failures) + "\n", "utf-8")
    say(progress, f"Wrote {made.sum():,} stamps and {folder / 'labels.csv'}; {len(skipped):,} rows are in skipped.csv")
    if failures:
        raise IncompleteRunError(
            f"{len(failures)} failed, the first being {failures[0]}. Run the same command to go on"
        )
    (folder / _UNFINISHED).unlink(missing_ok=True)
    return to_astropy(table.filter(made))
