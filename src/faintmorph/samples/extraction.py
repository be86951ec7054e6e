"""A FITS stamp for each row of a catalogue: its size, its file's name, and cutting it from local tiles."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.binning import Box
from faintmorph.images.limits import MAX_STAMP_SIDE
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import open_tile
from faintmorph.images.places import Places, clipped_bounds, read_strips
from faintmorph.images.regions import Pixels
from faintmorph.images.stamp_files import StampTemplate, stamp_header
from faintmorph.images.tiles import Plane, Tile
from faintmorph.measure.sources import measure_sources
from faintmorph.pipeline.assignment import assign_tiles, rows_by_tile
from faintmorph.pipeline.classifier import BATCH
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.mode import layout_of
from faintmorph.pipeline.targets import TargetList
from faintmorph.redshifting.observation import NOISE_FIELD_RADII
from faintmorph.runtime.atomic import write_errors
from faintmorph.runtime.checkpoints import Checkpoints
from faintmorph.runtime.errors import OutputError
from faintmorph.runtime.executors import run_tasks, split_into_tasks, worker_count
from faintmorph.runtime.paths import files_digest

BAD_RADIUS = "its radius is missing or absurd"

_MIN_SIDE = 33  # pixels: odd, and above the 32 that Vega-Ferrero et al. (2021) require
_MAX_ID_CHARACTERS = 60  # in a file's name
_SECONDS_PER_STAMP, _SECONDS_PER_PIXEL = 5e-4, 2e-9  # to write one, and to decode one
_USUAL_SIDE = 100  # pixels; so many whole rows of its tile are decoded for a lone galaxy
_WORTH_WORKERS = 2.0  # seconds of work; starting a worker takes about one
_PIXELS_AT_A_TIME = 2**21  # in one band; the stamps that are read together have about this many at most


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


def _header(pixels: np.ndarray, tile: Tile) -> fits.Header:
    """The header of bands on one grid: their seeing, and their WCS."""
    plane = tile.reference
    return stamp_header(
        pixels,
        tile.bands,
        wcs={**plane.wcs, **{key: plane.wcs.get(key, 0) for key in ("CRPIX1", "CRPIX2")}},
        zero_point=plane.zero_point,
        survey=plane.survey,
        fwhm_arcsec=list(map(_stated_fwhm_arcsec, tile.planes)),
        moffat_beta=plane.stated_beta,
    )


class _StampWriter:
    """Writes a cube if a tile's bands have one grid and one zero point; otherwise an extension for each."""

    def __init__(self, tile: Tile) -> None:
        reference, planes, image = tile.reference, tile.planes, np.zeros((1, 1), np.float32)
        are_alike = all(plane.same_grid(reference) and plane.zero_point == reference.zero_point for plane in planes)
        self._is_cube = are_alike and len(planes) > 1
        if are_alike:
            pixels = np.stack([image] * len(planes)) if self._is_cube else image
            hdus = [fits.PrimaryHDU(pixels, _header(pixels, tile))]
        else:
            extensions = (fits.ImageHDU(image, _header(image, Tile(tile.name, (plane,))), "SCI") for plane in planes)
            hdus = [fits.PrimaryHDU(), *extensions]
        self._template = StampTemplate(fits.HDUList(hdus))

    def write(self, path: Path, boxes: Sequence[Box]) -> None:
        """Write one galaxy's box in each band."""
        if self._is_cube:
            boxes = [boxes[0]._replace(pixels=np.stack([box.pixels for box in boxes], dtype=">f4"))]
        with write_errors(path):
            self._template.write(path, boxes)


def _read_squares(places: Places[Pixels], sides: np.ndarray) -> list[Box]:
    """As `read_boxes`, with a side for each place."""
    lefts, bottoms = (np.floor(at - sides / 2 + 1).astype(np.int64) for at in (places.x, places.y))
    squares = zip(sides.tolist(), lefts.tolist(), bottoms.tolist(), strict=True)
    boxes = [Box(np.full((side, side), np.nan, np.float32), left, bottom) for side, left, bottom in squares]
    bounds = clipped_bounds(places.each(lambda image: image.shape), lefts, bottoms, sides, sides)
    for strips in read_strips(places, bounds):
        for place, (low, high, start, stop), first in zip(*(each.tolist() for each in strips[:3]), strict=True):
            pixels, left, bottom = boxes[place]
            part = pixels[low - bottom : high - bottom, start - left : stop - left]
            part[:] = strips.pixels[first : first + part.size].reshape(part.shape)
    return boxes


def _read_bands(image: MultibandImage, x: np.ndarray, y: np.ndarray, sides: np.ndarray) -> Iterator[tuple[Box, ...]]:
    """For each position, the same square of sky in every band, in that band's own whole pixels."""
    groups = np.cumsum(sides**2) // _PIXELS_AT_A_TIME
    for group in np.unique(groups):
        rows, bands = groups == group, []
        for band, pixels in enumerate(image.bands):
            position = image.locate(band, x[rows], y[rows])
            own_sides = np.maximum(np.rint(sides[rows] * position.zoom), 1).astype(np.int64)
            bands.append(_read_squares(Places.on(pixels, position.x, position.y), own_sides))
        yield from zip(*bands, strict=True)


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
        """For each galaxy, why it has no stamp, or "". They are cut from the bottom up, to decode each row once.

        Damage may come to light only as the tile is closed, so the files are good only once this has returned.
        """
        unsized = "no source was found to measure; pass --size" if self.radii is None else BAD_RADIUS
        causes, writer = [unsized] * len(self.files), _StampWriter(self.tile)
        with open_tile(self.tile, square=False) as image:
            places = Places.on(image, *image.grid.to_pixels(self.ra, self.dec))
            order = np.argsort(places.y)
            for span in split_into_tasks(len(order), BATCH):
                sides = self._sides(places[order[span]], order[span])
                rows = order[span][sides > 0]
                stamps = _read_bands(image, places.x[rows], places.y[rows], sides[sides > 0])
                for row, boxes in zip(rows, stamps, strict=True):
                    if all(np.isnan(box.pixels).all() for box in boxes):
                        causes[row] = "it is wholly masked or uncovered"
                    else:
                        writer.write(self.files[row], boxes)
                        causes[row] = ""
        return causes

    def _sides(self, places: Places[MultibandImage], rows: np.ndarray) -> np.ndarray:
        """The side of the stamp of each of these galaxies, which lie at these places; 0 if it has no usable radius."""
        if self.size is not None:
            return np.full(len(rows), self.size)
        radii = measure_sources(places).measured["radius"] if self.radii is None else self.radii[rows]
        return np.array([side_for_radius(radius) or 0 for radius in radii])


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


def _seconds_to_cut(tile: Tile, stamps: int) -> float:
    """A rough cost on one core."""
    pixels = sum(min(stamps * _USUAL_SIDE, plane.shape[0]) * plane.shape[1] for plane in tile.planes)
    return stamps * _SECONDS_PER_STAMP + pixels * _SECONDS_PER_PIXEL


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
    seconds = sum(_seconds_to_cut(index.tiles[number], len(rows)) for number, rows in rows_of.items())
    in_parallel = workers is not None or seconds > _WORTH_WORKERS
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
