"""The units of work. Each gives a dict of arrays, which is stored as one result file."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from faintmorph.images.files import Group
from faintmorph.images.headers import fits_errors
from faintmorph.images.limits import MAX_RADIUS
from faintmorph.images.multiband import MultibandImage, load_file, load_tile
from faintmorph.images.planes import open_planes
from faintmorph.images.resampling import Pixels, Resampler, Stamp, cut_rotated
from faintmorph.images.surveys import Survey
from faintmorph.images.tiles import Tile, describe
from faintmorph.images.wcs import Grid
from faintmorph.inference.model import Model, load_model
from faintmorph.inference.prediction import StampJudge, judge, no_verdicts, without_unmeasured
from faintmorph.inference.status import Status
from faintmorph.measure.petrosian import measure_in_image
from faintmorph.runtime.errors import InputError

Result = dict[str, np.ndarray]

_CHUNK = 64  # galaxies judged together: few enough for their stamps to stay in the processor's cache
_MIN_RADIUS = 0.5
_NOMINAL_RADIUS = 4.0


@dataclass(frozen=True)
class Options:
    """What every task of a run shares. `model` is None for the shipped one, which each worker finds for itself."""

    model: Path | None = None
    bands: tuple[str, ...] = ()
    survey: Survey | None = None
    stretch: str | None = None


class OpenTile:
    """A tile's bands, open for cutting at positions given in the reference band's pixels."""

    def __init__(self, tile: Tile, images: Sequence[Pixels], x: np.ndarray, y: np.ndarray) -> None:
        self.tile, self.images, self.x, self.y = tile, images, x, y
        reference = tile.reference
        self.reference = images[tile.planes.index(reference)]
        self._carried = {
            at: Grid(reference.wcs, reference.science.path).carry(Grid(plane.wcs, plane.science.path), x, y)
            for at, plane in enumerate(tile.planes)
            if not plane.same_grid(reference)
        }

    def cut(self, row: int, width: float, size: int) -> list[Stamp]:
        """One galaxy in every band."""
        cutter = Resampler(self.reference.shape, self.x[row], self.y[row], width, size)
        cuts = []
        for at, image in enumerate(self.images):
            if at in self._carried:
                x, y, steps = (each[row] for each in self._carried[at])
                cuts.append(cut_rotated(image, x, y, steps, width, size))
            else:
                cuts.append(cutter(image))
        return cuts

    def places(self, row: int) -> list[tuple[Pixels, float, float, float]]:
        """For each band: its image, the galaxy's x and y on it, and its pixels in one of the reference band's."""
        places = [(image, self.x[row], self.y[row], 1.0) for image in self.images]
        for at, (x, y, steps) in self._carried.items():
            places[at] = (self.images[at], x[row], y[row], math.sqrt(abs(np.linalg.det(steps[row]))))
        return places

    def measure(self, row: int) -> tuple[float, float]:
        """A galaxy's radius and magnitude, from the reference band or else the first that shows it."""
        planes = self.tile.planes
        for at in sorted(
            set(range(len(planes))) - set(self._carried), key=lambda at: planes[at] is not self.tile.reference
        ):
            found = measure_in_image(self.images[at], self.x[row], self.y[row])
            if found.radius > 0:
                zero_point = planes[at].zero_point if planes[at] is self.tile.reference else None
                return found.radius, math.nan if zero_point is None else zero_point - 2.5 * math.log10(found.flux)
        return math.nan, math.nan


@contextmanager
def open_tile(tile: Tile, ra: np.ndarray, dec: np.ndarray) -> Iterator[OpenTile]:
    """Open every band of a tile for these positions."""
    reference = tile.reference
    with open_planes(tile.planes) as images:
        yield OpenTile(tile, images, *Grid(reference.wcs, reference.science.path).to_pixels(ra, dec))


def judge_tile(
    model: Model, opened: OpenTile, radii: np.ndarray | None, *, measure: bool, bands: Sequence[str]
) -> np.ndarray:
    """Verdicts for an open tile's galaxies. They are taken from the bottom up, so that each row is decoded once."""
    settings = model.settings.input
    verdicts = no_verdicts(len(opened.x))
    if radii is None:
        sizes, usable = np.full(len(verdicts), _NOMINAL_RADIUS), np.ones(len(verdicts), bool)
    else:
        sizes, usable = radii, (radii > _MIN_RADIUS) & (radii <= min(MAX_RADIUS, max(opened.reference.shape)))
    verdicts["status"][~usable] = Status.BAD_RADIUS
    order = np.flatnonzero(usable)[np.argsort(opened.y[usable] - sizes[usable] * settings.field / 2)]
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        measured, cuts = np.full((len(rows), 2), np.nan), []
        for at, row in enumerate(rows):
            if measure or radii is None:
                measured[at] = opened.measure(row)
            size = measured[at, 0] if radii is None and measured[at, 0] > 0 else sizes[row]
            cuts.append(opened.cut(row, settings.field * float(size), settings.size))
        judged = without_unmeasured(judge(model, cuts, measured[:, 0] if radii is None else radii[rows]))
        judged["magnitude"] = measured[:, 1]
        verdicts[rows] = judged
    present = [plane.band for plane in opened.tile.planes]
    if all(present) and set(bands) - set(present):
        verdicts["status"] |= Status.MISSING_BAND
    return verdicts


def classify_rows(
    tile: Tile, ra: np.ndarray, dec: np.ndarray, radii: np.ndarray | None, measure: bool, options: Options
) -> Result:
    """A catalogue's galaxies on one tile. `radii` are in its pixels, or None. `measure` asks for magnitudes."""
    model = load_model(options.model)
    with open_tile(tile, ra, dec) as opened:
        return {"verdicts": judge_tile(model, opened, radii, measure=measure, bands=options.bands)}


def _loaders(group: Group, options: Options, colour: bool) -> list[tuple[str, str, Callable[[], MultibandImage]]]:
    """The file, the name and a way to load each galaxy of a group."""
    if (first := group.files[0]).is_picture:
        return [
            (str(first.path), first.path.stem, partial(load_file, first.path, stretch=options.stretch, colour=colour))
        ]
    return [
        (min(plane.science.path for plane in tile.planes), tile.name, partial(load_tile, tile, options.bands))
        for tile in describe(group, options.survey)
    ]


def classify_stamps(groups: Sequence[Group], options: Options) -> Result:
    """Centred galaxies. One that cannot be read gets a row, with the cause."""
    model = load_model(options.model)
    batch = StampJudge(model)
    rows = []
    for group in groups:
        try:
            loaders = _loaders(group, options, model.settings.input.colour)
        except InputError as error:
            loaders = []
            batch.skip(Status.UNREADABLE)
            rows.append((str(group.files[0].path), group.name, math.nan, math.nan, error.source, error.cause))
        for file, name, load in loaders:
            try:
                galaxy = load()
                present = {plane.band for plane in galaxy.tile.planes} if galaxy.tile else {""}
                lacking = all(present) and bool(set(options.bands) - present)
                found = batch.add(galaxy, Status.MISSING_BAND * lacking)
            except InputError as error:
                batch.skip(Status.UNREADABLE)
                rows.append((file, name, math.nan, math.nan, error.source, error.cause))
            else:
                rows.append((file, name, *_position(galaxy, found.x, found.y), "", ""))
    kinds = {"path": str, "tile": str, "ra": float, "dec": float, "source": str, "cause": str}
    result: Result = {key: np.array([row[at] for row in rows], kind) for at, (key, kind) in enumerate(kinds.items())}
    return {**result, "verdicts": batch.verdicts()}


def _position(galaxy: MultibandImage, x: float, y: float) -> tuple[float, float]:
    plane = galaxy.plane
    if plane and plane.wcs and not plane.stale_wcs:
        try:
            with fits_errors(plane.science.path):
                ra, dec = Grid(plane.wcs, plane.science.path).to_sky(x, y)
            return float(ra), float(dec)
        except InputError:
            pass  # a stamp needs no WCS, so a broken one only costs the position
    return math.nan, math.nan


def classify_arrays(stamps: Sequence[np.ndarray], options: Options) -> Result:
    """Centred galaxies, each shaped (band, y, x)."""
    batch = StampJudge(load_model(options.model))
    for stamp in stamps:
        batch.add(MultibandImage(tuple(np.ma.filled(np.ma.asarray(stamp, np.float32), np.nan))))
    return {"verdicts": batch.verdicts()}
