"""A FITS stamp for each row of a catalogue, cut from local tiles or fetched from the cutout service."""

import math
import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.limits import MAX_STAMP_SIDE
from faintmorph.images.multiband import open_tile
from faintmorph.images.resampling import Box, read_box
from faintmorph.images.stamp_files import stamp_header
from faintmorph.images.tiles import Plane, Tile
from faintmorph.measure.sources import measure_source
from faintmorph.pipeline.assignment import assign_tiles, rows_by_tile
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.targets import TargetList
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import run_tasks, worker_count

_FIELD = 20  # half-light radii: enough for the paper's estimate of the noise
_MIN_SIDE, _SIDE_WITH_NO_RADIUS = 33, 257
_BAD_RADIUS = "its radius is missing or absurd"


def _side(radius: float, size: int | None) -> int:
    """An odd number of pixels, or 0 if the radius cannot be used."""
    if size:
        return size
    return max(_MIN_SIDE, math.ceil(_FIELD * radius) | 1) if 0 < _FIELD * radius < MAX_STAMP_SIDE else 0


def _header(pixels: np.ndarray, bands: list[str], plane: Plane, box: Box) -> fits.Header:
    wcs = {
        **plane.wcs,
        "CRPIX1": plane.wcs.get("CRPIX1", 0) - box.left,
        "CRPIX2": plane.wcs.get("CRPIX2", 0) - box.bottom,
    }
    return stamp_header(pixels, bands, wcs=wcs, zero_point=plane.zero_point)


def _stamp(tile: Tile, boxes: list[Box]) -> fits.HDUList:
    """A cube if the bands share a grid and a zero point; otherwise one extension each, with its own header."""
    first = tile.reference
    if all(plane.same_grid(first) and plane.zero_point == first.zero_point for plane in tile.planes):
        pixels = np.stack([box.pixels for box in boxes]) if len(boxes) > 1 else boxes[0].pixels
        return fits.HDUList([fits.PrimaryHDU(pixels, _header(pixels, tile.bands, first, boxes[0]))])
    hdus = fits.HDUList([fits.PrimaryHDU()])
    for plane, box in zip(tile.planes, boxes, strict=True):
        hdus.append(fits.ImageHDU(box.pixels, _header(box.pixels, [plane.band], plane, box), "SCI"))
    return hdus


def _cut_tile(
    tile: Tile, ra: np.ndarray, dec: np.ndarray, radii: np.ndarray | None, size: int | None, files: list[Path]
) -> list[str]:
    """Write one tile's stamps. For each row, returns why it has none, or ""."""
    causes = [""] * len(files)
    with open_tile(tile) as image:
        x, y = image.grid.to_pixels(ra, dec)
        for row in np.argsort(y):
            side = size or _side(measure_source(image, (x[row], y[row])).radius if radii is None else radii[row], size)
            if not side:
                causes[row] = _BAD_RADIUS if radii is not None else "no source was found to measure; pass --size"
                continue
            boxes = []
            for band, pixels in enumerate(image.bands):
                position = image.locate(band, x[row], y[row])
                boxes.append(read_box(pixels, position.x, position.y, max(1, round(side * position.zoom))))
            if all(np.isnan(box.pixels).all() for box in boxes):
                causes[row] = "it is wholly masked or uncovered"
            else:
                _stamp(tile, boxes).writeto(files[row])
    return causes


def cut_from_images(
    index: TileIndex,
    galaxies: TargetList,
    size: int | None,
    files: list[Path],
    workers: int | None,
    advance: Callable[[float], None],
) -> tuple[list[str], list[str]]:
    causes, failures = ["it lies on none of the images"] * len(galaxies), list(index.broken.values())
    plan = rows_by_tile(assign_tiles(index.footprints, galaxies.ra, galaxies.dec))

    def task(tile: Tile, rows: np.ndarray) -> Any:
        radii = galaxies.radii_in_pixels(rows, tile.reference.pixel_scale_arcsec)
        return partial(
            _cut_tile, tile, galaxies.ra[rows], galaxies.dec[rows], radii, size, [files[row] for row in rows]
        )

    tasks = ((number, task(index.tiles[number], rows)) for number, rows in plan.items())
    count = min(worker_count(workers), len(plan)) if workers or len(galaxies) > 500 else 1
    for number, outcome in run_tasks(tasks, workers=count):
        if isinstance(outcome, BaseException):
            failures.append(str(outcome))
            outcome = [str(outcome)] * len(plan[number])
        for row, cause in zip(plan[number], outcome, strict=True):
            causes[row] = cause
        advance(len(plan[number]))
    return causes, failures


def fetch_from_service(
    service: str | None,
    layer: str,
    bands: str,
    galaxies: TargetList,
    size: int | None,
    files: list[Path],
    advance: Callable[[float], None],
) -> tuple[list[str], list[str]]:
    from faintmorph.samples.cutout_service import AT_ONCE, PIXEL_SCALE, SERVICE, Downloader, DownloadError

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


def stamp_file_names(ids: list[Any]) -> list[str]:
    """A unique whole number names its own file. Other ids keep their letters and digits, behind the row number."""
    repeats = Counter(ids)
    return [
        f"{each}.fits" if isinstance(each, int) and each >= 0 and repeats[each] == 1
        else f"{row + 1}+{re.sub('[^A-Za-z0-9]', '', str(each))[:60]}.fits"
        for row, each in enumerate(ids)
    ]  # fmt: skip
