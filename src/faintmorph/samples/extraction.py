"""A FITS stamp for each row of a catalogue: its size, its file's name, and cutting it from local tiles."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.binning import Box, read_box
from faintmorph.images.limits import MAX_STAMP_SIDE
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import open_tile
from faintmorph.images.stamp_files import stamp_header
from faintmorph.images.tiles import Plane, Tile
from faintmorph.measure.sources import measure_source
from faintmorph.pipeline.assignment import assign_tiles, rows_by_tile
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.mode import layout_of
from faintmorph.pipeline.targets import TargetList
from faintmorph.redshifting.observation import NOISE_FIELD_RADII
from faintmorph.runtime.atomic import write_errors
from faintmorph.runtime.checkpoints import Checkpoints
from faintmorph.runtime.errors import OutputError
from faintmorph.runtime.executors import run_tasks, worker_count
from faintmorph.runtime.paths import files_digest

BAD_RADIUS = "its radius is missing or absurd"

_MIN_SIDE = 33  # pixels: odd, and above the 32 that Vega-Ferrero et al. (2021) require
_MAX_ID_CHARACTERS = 60  # in a file's name
_WORTH_PROCESSES = 500  # galaxies; fewer do not repay the workers' start-up


@dataclass(frozen=True)
class StampRequest:
    """The stamps to write: for each of the `galaxies`, one of the `files`."""

    galaxies: TargetList
    files: list[Path]
    size: int | None  #: pixels a side, or None to go by each galaxy's radius
    checkpoints: Checkpoints  #: the tiles that are finished
    earlier_files: list[Path]  #: where a stamp is if a run with failed tiles has put it in place


@dataclass(frozen=True)
class StampReport:
    """What came of a `StampRequest`."""

    causes: list[str]  #: for each galaxy, why it has no stamp, or "" if it has one
    failures: list[str]  #: the errors of tiles or downloads, which another run may get past


def side_for_radius(radius: float) -> int | None:
    """An odd side in pixels, with room to estimate the noise; or None if this half-light radius cannot be used."""
    field = NOISE_FIELD_RADII * radius
    if not 0 < field < MAX_STAMP_SIDE:
        return None
    next_odd = math.ceil(field) // 2 * 2 + 1
    return max(_MIN_SIDE, next_odd)


def stamp_file_names(ids: list[Any]) -> list[str]:
    """A unique whole number names its own file. Other ids keep their letters and digits, behind the row number."""
    repeats = Counter(ids)
    names = []
    for row, galaxy_id in enumerate(ids, start=1):
        if isinstance(galaxy_id, int) and galaxy_id >= 0 and repeats[galaxy_id] == 1:
            names.append(f"{galaxy_id}.fits")
        else:
            letters_and_digits = re.sub("[^A-Za-z0-9]", "", str(galaxy_id))
            names.append(f"{row}+{letters_and_digits[:_MAX_ID_CHARACTERS]}.fits")
    return names


def _stated_fwhm_arcsec(plane: Plane) -> float | None:
    if not plane.stated_fwhm:
        return None
    fwhm, unit = plane.stated_fwhm
    return fwhm if unit == "arcsec" else plane.pixel_scale_arcsec and fwhm * plane.pixel_scale_arcsec


def _header(pixels: np.ndarray, tile: Tile, box: Box) -> fits.Header:
    """The header of a box cut from bands on one grid: their seeing, and their WCS with its reference pixel moved."""
    plane = tile.reference
    wcs = {
        **plane.wcs,
        "CRPIX1": plane.wcs.get("CRPIX1", 0) - box.left,
        "CRPIX2": plane.wcs.get("CRPIX2", 0) - box.bottom,
    }
    return stamp_header(
        pixels,
        tile.bands,
        wcs=wcs,
        zero_point=plane.zero_point,
        survey=plane.survey,
        fwhm_arcsec=list(map(_stated_fwhm_arcsec, tile.planes)),
        moffat_beta=plane.stated_beta,
    )


def _to_fits(tile: Tile, boxes: list[Box]) -> fits.HDUList:
    """A cube if the bands have one grid and one zero point; otherwise one extension each, with its own header."""
    reference = tile.reference
    if all(plane.same_grid(reference) and plane.zero_point == reference.zero_point for plane in tile.planes):
        pixels = np.stack([box.pixels for box in boxes]) if len(boxes) > 1 else boxes[0].pixels
        return fits.HDUList([fits.PrimaryHDU(pixels, _header(pixels, tile, boxes[0]))])
    hdus = fits.HDUList([fits.PrimaryHDU()])
    for plane, box in zip(tile.planes, boxes, strict=True):
        hdus.append(fits.ImageHDU(box.pixels, _header(box.pixels, Tile(tile.name, (plane,)), box), "SCI"))
    return hdus


def _read_boxes(image: MultibandImage, x: float, y: float, side: int) -> list[Box]:
    """The same square of sky in every band, in that band's own whole pixels."""
    boxes = []
    for band, pixels in enumerate(image.bands):
        position = image.locate(band, x, y)
        boxes.append(read_box(pixels, position.x, position.y, max(1, round(side * position.zoom))))
    return boxes


@dataclass(frozen=True)
class _TileTask:
    """Writes the stamps of the galaxies on one tile."""

    tile: Tile
    ra: np.ndarray
    dec: np.ndarray
    radii: np.ndarray | None  #: in pixels; None if they are to be measured
    size: int | None
    files: list[Path]

    def __call__(self) -> list[str]:
        """For each galaxy, why it has no stamp, or "". They are cut from the bottom up, to decode each row once."""
        causes = [""] * len(self.files)
        with open_tile(self.tile, square=False) as image:
            x, y = image.grid.to_pixels(self.ra, self.dec)
            for row in np.argsort(y):
                causes[row] = self._write_stamp(image, row, x[row], y[row])
        return causes

    def _write_stamp(self, image: MultibandImage, row: int, x: float, y: float) -> str:
        side = self.size
        if side is None:
            side = side_for_radius(measure_source(image, (x, y)).radius if self.radii is None else self.radii[row])
        if side is None:
            return "no source was found to measure; pass --size" if self.radii is None else BAD_RADIUS
        boxes = _read_boxes(image, x, y, side)
        if all(np.isnan(box.pixels).all() for box in boxes):
            return "it is wholly masked or uncovered"
        with write_errors(self.files[row]):
            _to_fits(self.tile, boxes).writeto(self.files[row], overwrite=True)
        return ""


def _tasks(index: TileIndex, request: StampRequest, rows_of: dict[int, np.ndarray]) -> Iterator[tuple[int, _TileTask]]:
    galaxies = request.galaxies
    for number, rows in rows_of.items():
        tile = index.tiles[number]
        radii = galaxies.radii_in_pixels(rows, tile.reference.pixel_scale_arcsec)
        files = [request.files[row] for row in rows]
        yield number, _TileTask(tile, galaxies.ra[rows], galaxies.dec[rows], radii, request.size, files)


def _tile_key(tile: Tile, rows: np.ndarray) -> str:
    """The name of a tile's checkpoint. It changes with the tile's files, with how they are read, and with its rows."""
    state = repr((layout_of(tile), files_digest(tile.paths))).encode() + rows.tobytes()
    return hashlib.sha256(state).hexdigest()[:20]


def _finished_causes(request: StampRequest, key: str, rows: np.ndarray) -> list[str] | None:
    """What an earlier run made of a tile's rows, if it finished the tile and the stamps are still there."""
    if (saved := request.checkpoints.get(key)) is None:
        return None
    cut = rows[saved["causes"] == ""]
    if all(request.files[row].exists() or request.earlier_files[row].exists() for row in cut):
        return list(saved["causes"].tolist())
    return None


def cut_from_images(
    request: StampRequest, index: TileIndex, workers: int | None, advance: Callable[[float], None]
) -> StampReport:
    """Cut each galaxy from the tile that it lies deepest inside. A tile that fails does not stop the others."""
    galaxies = request.galaxies
    report = StampReport(["it lies on none of the images"] * len(galaxies), list(index.broken.values()))
    rows_of = rows_by_tile(assign_tiles(index.footprints, galaxies.ra, galaxies.dec))
    keys = {number: _tile_key(index.tiles[number], rows) for number, rows in rows_of.items()}

    def settle(number: int, causes: list[str]) -> None:
        for row, cause in zip(rows_of.pop(number), causes, strict=True):
            report.causes[row] = cause
        advance(len(causes))

    for number, key in keys.items():
        if (causes := _finished_causes(request, key, rows_of[number])) is not None:
            settle(number, causes)
    if finished := len(keys) - len(rows_of):
        request.checkpoints.notes.append(f"Went on from an earlier run: {finished} of {len(keys)} tiles were finished.")
    in_parallel = workers is not None or sum(map(len, rows_of.values())) > _WORTH_PROCESSES
    processes = min(worker_count(workers), len(rows_of)) if in_parallel else 1
    for number, outcome in run_tasks(_tasks(index, request, dict(rows_of)), workers=processes):
        if isinstance(outcome, OutputError):
            raise outcome
        if isinstance(outcome, BaseException):
            report.failures.append(str(outcome))
            settle(number, [str(outcome)] * len(rows_of[number]))
        else:
            request.checkpoints.put(keys[number], {"causes": np.array(outcome, str)})
            settle(number, outcome)
    return report
