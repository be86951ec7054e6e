"""`cutouts`: a FITS stamp for each row of a catalogue, and a label table for `train`."""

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
from faintmorph.images.resampling import Pixels
from faintmorph.images.tiles import Plane, Tile
from faintmorph.pipeline.assignment import assign_tiles, rows_by_tile
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.targets import TargetList
from faintmorph.pipeline.tasks import open_tile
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


def cut_from_images(
    index: TileIndex,
    galaxies: TargetList,
    size: int | None,
    files: list[Path],
    workers: int | None,
    advance: Callable[[float], None],
) -> tuple[list[str], list[str]]:
    causes, failures = ["it lies on none of the images"] * len(galaxies), list(index.broken.values())
    plan = rows_by_tile(assign_tiles(index.tiles, galaxies.ra, galaxies.dec))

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
