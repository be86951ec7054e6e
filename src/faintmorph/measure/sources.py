"""The one measurement of a source: given a position, find the source there, recentre on it, remove its neighbours, and
measure its Petrosian flux and half-light radius. Many are measured at a time.

The image is looked at through a box of fixed size, first at its own resolution and then binned by 2, 4, 8 and so on,
until the box holds the source and some sky. Binning also blends a large galaxy's knots and dust lanes into one body.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from faintmorph.images.limits import MAX_RADIUS
from faintmorph.images.multiband import MultibandImage, in_bands
from faintmorph.images.places import Places
from faintmorph.images.pyramid import Pyramid
from faintmorph.images.regions import Pixels
from faintmorph.images.resampling import middle_of
from faintmorph.measure import petrosian
from faintmorph.measure.background import measure_background
from faintmorph.measure.boxes import BOX, Box, Boxes, Position, look
from faintmorph.measure.deblending import isolate, pixel_distances
from faintmorph.measure.photometry import LOPSIDED_SIGMA, MEASUREMENT, measure_boxes
from faintmorph.measure.segmentation import SMOOTHED_NOISE, smooth

_LARGEST = BOX / 15  # a half-light radius. An elliptical's wings then lift the box's sky enough to shrink it by 3%
_CUT_SHORT = BOX / 10  # a source of this radius may overflow the box, so a wider one can give any other size
_SAME_PLACE, _SAME_SIZE = 0.4, 1.3  # in half-light radii. A smaller one that changes more has taken in a neighbour
_OFF_MIDDLE = 6.0  # pixels of the box
_SMALLEST_BINNED = 2.5  # a half-light radius of fewer binned pixels is better measured at the finer scale
_FAINT_BINNING = 4  # where nothing is found, the search for diffuse light stops at this binning

_SEARCH_PIXELS = 4.0  # about one FWHM
_STAMP_SEARCH_PIXELS, _STAMP_SEARCH_FRACTION = 7.0, 0.1  # a postage stamp's centre is allowed to be rougher
_TOTAL_RADII, _OWN_KNOTS = 10.0, 1.5  # half-light radii; within the second, lopsided light is the galaxy's own

# A source may be a knot in a larger galaxy if the sky around it is uneven,
_UNEVEN_BRIGHTNESS = 0.03  # by this fraction of the source's own mean brightness,
_ISLAND_OF_HOST = 0.7  # or if its outline is part of a brighter one with this fraction of the radius that a host needs.
_GROUPS_MERGE = 8  # What still stands apart at this binning is a neighbour, and no knot.
# It is one if a coarser look finds a galaxy that is
_HOST_SIZE_RATIO = 1.5  # this many times as large,
_HOST_FLUX_RATIO = 3.0  # this many times as bright,
_SMALLEST_HOST = 0.56 * _LARGEST  # too large to have been measured well at the finer scale,
_HOST_BRIGHTNESS = 0.1  # at least this bright beside the knot, which an uneven sky is not,
_HOST_EXTENT = 1.5  # and centred within this many of its own half-light radii.


@dataclass(frozen=True)
class Source:
    """One measured source; see `MEASUREMENT`. Where none was found, `radius` and `flux` are NaN."""

    x: float
    y: float
    radius: float
    flux: float
    brightness: float
    label: int
    box: Box  #: what it was measured in
    light: np.ndarray  #: that box, with the source alone
    finest_box: Box  #: the box at the image's own resolution
    band: int  #: the index of the band that it was measured in

    @property
    def found(self) -> bool:
        return self.radius > 0

    def radius_holding(self, fraction: float) -> float:
        """The radius of the circle that holds this fraction of the flux."""
        box, light = self.box, self.light
        if fraction < 0.5 and box.step > 1 and self.radius < BOX / 2:  # binning would blur so small a circle
            box = self.finest_box
            light = box.pixels + np.float32(box.background.sky - self.box.background.sky)
        growth = petrosian.curve_of_growth(light, *box.from_image(self.x, self.y), math.inf)
        return box.step * petrosian.radius_holding(growth, fraction * self.flux / box.step**2)


@dataclass(frozen=True)
class _Look:
    """What one box about each of n positions shows."""

    measured: np.ndarray  #: a `MEASUREMENT` for each
    boxes: Boxes
    light: np.ndarray  #: like `boxes.pixels`, with each source alone

    @property
    def found(self) -> np.ndarray:
        return self.measured["radius"] > 0

    def put(self, rows: np.ndarray, other: Any, chosen: np.ndarray) -> None:
        """Replace these rows by the `chosen` ones of another."""
        self.measured[rows], self.light[rows] = other.measured[chosen], other.light[chosen]
        self.boxes.put(rows, other.boxes, chosen)


@dataclass(frozen=True)
class Sources(_Look):
    """n sources, each in the box that shows it best. The measurements' `peaks` are those of the finest boxes."""

    finest: Boxes  #: those at the image's own resolution
    bands: np.ndarray  #: the index of the band that each was measured in

    def __getitem__(self, row: int) -> Source:
        *values, label = self.measured[["x", "y", "radius", "flux", "brightness", "label"]][row].tolist()
        x, y, radius, flux, brightness = values
        box = self.boxes[row]
        light = self.light[row, : box.pixels.size].reshape(box.pixels.shape)
        return Source(x, y, radius, flux, brightness, label, box, light, self.finest[row], int(self.bands[row]))

    def take(self, rows: np.ndarray) -> Sources:
        """A copy of these rows."""
        boxes, finest = self.boxes.take(rows), self.finest.take(rows)
        return Sources(self.measured[rows], boxes, self.light[rows], finest, self.bands[rows])

    @property
    def centre_known(self) -> np.ndarray:
        """Whether the pixels at each position are known."""
        return self.finest.frames["centre_known"]

    def put(self, rows: np.ndarray, other: Any, chosen: np.ndarray) -> None:
        super().put(rows, other, chosen)
        self.finest.put(rows, other.finest, chosen)
        self.bands[rows] = other.bands[chosen]


def _look_from(middles: Places[Pyramid], step: int, places: Places[Pyramid], search_radii: np.ndarray) -> _Look:
    """The sources at `places`, in the boxes about `middles`."""
    boxes, light = look(middles, step)
    measured = np.zeros(len(places), MEASUREMENT)
    measured["x"], measured["y"] = places.x, places.y
    measure_boxes(boxes.pixels, boxes.frames, light, search_radii, measured)
    return _Look(measured, boxes, light)


def _look_at_scale(places: Places[Pyramid], step: int, search_radii: np.ndarray) -> _Look:
    """Where a source's centre turns out to lie far from the position, the box is moved there."""
    first = _look_from(places, step, places, search_radii)
    centres = places.moved_to(first.measured["x"], first.measured["y"])
    distance = np.hypot(centres.x - places.x, centres.y - places.y) / step
    if (rows := np.flatnonzero((distance > _OFF_MIDDLE) & (distance < BOX / 3))).size:
        moved = _look_from(centres[rows], step, places[rows], search_radii[rows])
        moved.boxes.frames["centre_known"] = first.boxes.frames["centre_known"][rows]
        first.put(rows[moved.found], moved, moved.found)
    return first


def _needs_a_coarser_look(latest: _Look, step: int, best: np.ndarray) -> np.ndarray:
    """Whether, after the `latest` look, a wider box might show a larger source than the `best` one so far."""
    source, frames = latest.measured, latest.boxes.frames
    too_large = (source["radius"] > _LARGEST * step) & (source["brightness"] > _HOST_BRIGHTNESS * best["brightness"])
    on_a_slope = frames["uneven"] & (frames["unevenness"] > _UNEVEN_BRIGHTNESS * best["brightness"])
    in_a_group = (step < _GROUPS_MERGE) & (source["island_radius"] > _ISLAND_OF_HOST * _SMALLEST_HOST * 2 * step)
    return np.where(latest.found, too_large | on_a_slope | in_a_group, step < _FAINT_BINNING)


def _is_better(coarse: np.ndarray, step: int, fine: np.ndarray, fine_steps: np.ndarray) -> np.ndarray:
    """Whether a coarser look gives more of the same source's wings, and not its blend with a neighbour; or its host."""
    radius, fine_radius = coarse["radius"], fine["radius"]
    distance = np.hypot(coarse["x"] - fine["x"], coarse["y"] - fine["y"])
    bright = coarse["brightness"] > _HOST_BRIGHTNESS * fine["brightness"]
    same = (distance < _SAME_PLACE * fine_radius) & (fine_radius < radius) & (radius < _SAME_SIZE * fine_radius)
    wings = (fine_radius > _LARGEST * fine_steps) & (radius > _SMALLEST_BINNED * step)
    wings &= np.where(fine_radius > _CUT_SHORT * fine_steps, bright, same)
    host = (radius > _HOST_SIZE_RATIO * fine_radius) & (radius > _SMALLEST_HOST * step)
    host &= (coarse["flux"] > _HOST_FLUX_RATIO * fine["flux"]) & (distance < _HOST_EXTENT * radius)
    return (radius > 0) & (np.isnan(fine_radius) | wings | (host & bright & ~coarse["streak"]))


def stamp_search_radii(shapes: np.ndarray) -> np.ndarray:
    """How far from the middle of postage stamps of these shapes (n, 2) their galaxies may lie, in pixels."""
    return np.maximum(_STAMP_SEARCH_PIXELS, _STAMP_SEARCH_FRACTION * shapes.min(axis=1))


def _measure(places: Places[Pyramid], bands: np.ndarray, centred: bool) -> Sources:
    shapes = places.each(lambda image: image.shape)
    search_radii = stamp_search_radii(shapes) if centred else np.full(len(places), _SEARCH_PIXELS)
    farthest_edge = np.max([places.x, places.y, shapes[:, 1] - 1 - places.x, shapes[:, 0] - 1 - places.y], axis=0)
    step, rows = 1, np.arange(len(places))
    best = latest = _look_at_scale(places, step, search_radii)
    finest, peaks = best.boxes.take(rows), best.measured["peaks"].copy()
    worth_a_look = best.found | finest.frames["centre_known"]
    while step * _LARGEST < MAX_RADIUS:
        more_to_see = worth_a_look[rows] & (step * BOX / 2 < farthest_edge[rows])
        rows = rows[more_to_see & _needs_a_coarser_look(latest, step, best.measured[rows])]
        if not rows.size:
            break
        step *= 2
        latest = _look_at_scale(places[rows], step, search_radii[rows])
        better = _is_better(latest.measured, step, best.measured[rows], best.boxes.frames["step"][rows])
        best.put(rows[better], latest, better)
    best.measured["peaks"] = peaks
    return Sources(best.measured, best.boxes, best.light, finest, bands)


def measure_sources(places: Places[MultibandImage], *, centred: bool = False) -> Sources:
    """Measure the source at each place. `centred` says that those are the middles of postage stamps.

    The source is the one whose outline holds the position, or else comes nearest within a few pixels. If the
    position lies on a knot or an arm of a galaxy, it is the whole galaxy, so its centre may be far from the position.
    It is measured in the reference band or, where that is unknown, in the first band on the same grid that is known.
    """
    most = max(len(image.same_grid) for image in places.images)
    choices = places.each(lambda image: image.same_grid + [-1] * (most - len(image.same_grid))).T
    sources = _measure(in_bands(places, choices[0]), choices[0], centred)
    for bands in choices[1:]:
        if (rows := np.flatnonzero(~sources.centre_known & (bands >= 0))).size:
            other = _measure(in_bands(places[rows], bands[rows]), bands[rows], centred)
            sources.put(rows[other.centre_known], other, other.centre_known)
    return sources


def measure_source(image: MultibandImage, position: Position | None = None) -> Source:
    """Measure the source at a position of an image, or with none the one at the centre of a postage stamp."""
    return measure_sources(Places.on(image, *(position or middle_of(image.shape))), centred=not position)[0]


def measure_band(image: Pixels, position: Position | None = None) -> Source:
    """The same in one band."""
    return measure_source(MultibandImage((image,), centred=False), position)


def total_flux(image: np.ndarray, source: Source) -> float:
    """The counts within ten half-light radii of a source, in a sky-subtracted band, without its neighbours."""
    image, distance = np.array(image, np.float32, order="C"), pixel_distances(image.shape, source.x, source.y)
    margin, alone = 2 * LOPSIDED_SIGMA * SMOOTHED_NOISE * measure_background(image).noise, np.empty_like(image)
    isolate(image, smooth(image), np.zeros(image.shape, np.int32), 0, (source.x, source.y), margin, alone)
    own = distance < _OWN_KNOTS * source.radius
    return float(np.nansum(np.where(own, image, alone)[distance < _TOTAL_RADII * source.radius], dtype=float))
