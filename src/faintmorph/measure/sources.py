"""The one measurement of a source: given a position, find the source there, recentre on it, remove its neighbours, and
measure its Petrosian flux and half-light radius.

The image is looked at through a box of fixed size, first at its own resolution and then binned by 2, 4, 8 and so on,
until the box holds the source and some sky. Binning also blends a large galaxy's knots and dust lanes into one body.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faintmorph.images.limits import MAX_RADIUS
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.regions import Pixels
from faintmorph.images.resampling import middle_of
from faintmorph.measure import petrosian, segmentation
from faintmorph.measure.background import measure_background
from faintmorph.measure.boxes import BOX, Box, Position, is_uneven, look
from faintmorph.measure.deblending import isolate, pixel_distances, subtract_halo
from faintmorph.measure.moments import ridge_brightness, windowed_moments
from faintmorph.measure.segmentation import SKY, SMOOTHED_NOISE, Segmentation

_LARGEST = BOX / 15  # a half-light radius. An elliptical's wings then lift the box's sky enough to shrink it by 3%
_CUT_SHORT = BOX / 10  # a source of this radius may overflow the box, so a wider one can give any other size
_SAME_PLACE, _SAME_SIZE = 0.4, 1.3  # in half-light radii. A smaller one that changes more has taken in a neighbour
_OFF_MIDDLE = 6.0  # pixels of the box
_SMALLEST_BINNED = 2.5  # a half-light radius of fewer binned pixels is better measured at the finer scale
_FAINT_BINNING = 4  # where nothing is found, the search for diffuse light stops at this binning

_SEARCH_PIXELS = 4.0  # about one FWHM
_STAMP_SEARCH_PIXELS, _STAMP_SEARCH_FRACTION = 7.0, 0.1  # a postage stamp's centre is allowed to be rougher
_HALO_FLUX_RATIO = 3.0  # a touching neighbour this much brighter has its halo subtracted
_LOPSIDED_SIGMA = 5.0
#: The Petrosian radius is at most this many times the outline's. A faint source on a high sky would have no end.
_PETROSIAN_PER_OUTLINE, _PETROSIAN_PER_OUTLINE_IN_A_BLEND = 3.0, 1.5
_MOST_OF_OUTLINE = 0.7  # of the light within the outline; even an elliptical's Petrosian flux is over 0.8 of it
_CENTRING_WINDOW = 0.5  # half-light radii
_SAME_CENTRE = 0.1  # half-light radii; so small a move changes the radius by under 1%
_CENTRING_PASSES, _FARTHEST_MOVE = 4, 2.0
_TOTAL_RADII, _OWN_KNOTS = 10.0, 1.5  # half-light radii; within the second, lopsided light is the galaxy's own

# A source may be a knot in a larger galaxy if the sky around it is uneven,
_UNEVEN_BRIGHTNESS = 0.03  # by this fraction of the source's own mean brightness,
_ISLAND_FLUX_RATIO = 2.0  # or if its outline is part of one with this many times its light,
_ISLAND_OF_HOST = 0.7  # and at least this fraction of the radius that a host needs.
_GROUPS_MERGE = 8  # What still stands apart at this binning is a neighbour, and no knot.
# It is one if a coarser look finds a galaxy that is
_HOST_SIZE_RATIO = 1.5  # this many times as large,
_HOST_FLUX_RATIO = 3.0  # this many times as bright,
_SMALLEST_HOST = 0.56 * _LARGEST  # too large to have been measured well at the finer scale,
_HOST_BRIGHTNESS = 0.1  # at least this bright beside the knot, which an uneven sky is not,
_HOST_EXTENT = 1.5  # and centred within this many of its own half-light radii.

# A streak keeps this fraction of its brightness, at this many sigma, in both directions between these radii.
_STREAK_BRIGHTNESS, _STREAK_SIGMA, _STREAK_RADII = 0.5, 4.0, (3.0, 5.0)
_STREAK_RIDGE = 0.15  # and this fraction of its ridge within the half-light radius; a thin disc keeps a twentieth
_EVEN_STREAK = 0.65  # with this much of that ridge all along, it is one even if it seems to be several sources


@dataclass(frozen=True)
class Source:
    """A measured source, in the image's pixels and units. Where none was found, `radius` and `flux` are NaN."""

    x: float
    y: float
    radius: float  #: of the circle that holds half of `flux`
    flux: float  #: within two Petrosian radii
    box: Box  #: what it was measured in
    light: np.ndarray  #: that box, with the source alone
    finest_box: Box  #: the box at the image's own resolution
    label: int = SKY  #: its number among the segments of `box`
    halo: float = 0.0  #: a bright neighbour's light at its centre, over its own mean brightness within `radius`
    separation: float = math.inf  #: from the peak of a brighter source whose outline touches its own
    island_radius: float = 0.0  #: the half-light radius of all the sources that touch, unless it has most of the light
    band: int = 0  #: the index of the band that it was measured in

    @property
    def found(self) -> bool:
        return self.radius > 0

    @property
    def brightness(self) -> float:
        """The mean value of a pixel within the half-light radius."""
        return self.flux / 2 / (math.pi * self.radius**2)

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio of the flux within the half-light radius, in this one band."""
        return self.brightness * math.sqrt(math.pi) * self.radius / (self.box.step * self.box.background.noise)

    def radius_holding(self, fraction: float) -> float:
        """The radius of the circle that holds this fraction of the flux."""
        box, light = self.box, self.light
        if fraction < 0.5 and box.step > 1 and self.radius < BOX / 2:  # binning would blur so small a circle
            box = self.finest_box
            light = box.pixels + np.float32(box.background.sky - self.box.background.sky)
        growth = petrosian.curve_of_growth(light, *box.from_image(self.x, self.y))
        return box.step * petrosian.radius_holding(growth, fraction * self.flux / box.step**2)


def boxes_around(source: Source) -> list[Box]:
    """Boxes at the image's own resolution that sample a source: one, or for a large one several at its radius."""
    if source.radius < BOX / 2:
        return [source.finest_box]
    image, radius = source.box.image, source.radius
    positions = [(source.x + dx * radius, source.y + dy * radius) for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    inside = [(x, y) for x, y in positions if 0 <= x < image.shape[1] and 0 <= y < image.shape[0]]
    return [look(image, x, y, 1)[0] for x, y in inside] or [source.finest_box]


class _Photometry(NamedTuple):
    centre: Position
    radius: float
    flux: float
    light: np.ndarray


@dataclass(frozen=True)
class _Segment:
    """One source of a box, in the box's pixels. `noise` and `largest` are as for `half_light`."""

    pixels: np.ndarray
    smoothed: np.ndarray
    labels: np.ndarray
    label: int
    noise: float
    largest: float

    def about(self, centre: Position, margin: float) -> _Photometry:
        """Its photometry about a fixed centre. `margin` is as for `isolate`."""
        light = isolate(self.pixels, self.smoothed, self.labels, self.label, *centre, margin)
        growth = petrosian.curve_of_growth(light, *centre)
        flux, radius = petrosian.half_light(growth, self.noise, self.largest)
        return _Photometry(centre, radius, flux, light)

    def about_nucleus(self, centre: Position, margin: float) -> _Photometry:
        """The same about the centroid under a window of its own size, which is sought from `centre`."""
        for _ in range(_CENTRING_PASSES):
            found = self.about(centre, margin)
            if not found.radius > 0:
                break
            moments = windowed_moments(found.light, *centre, max(_CENTRING_WINDOW * found.radius, 1.0))
            moved = math.dist(centre, (moments.x, moments.y)) / found.radius
            if not moved < _FARTHEST_MOVE:
                break
            centre = moments.x, moments.y
            if moved < _SAME_CENTRE:
                return found._replace(centre=centre)
        return found


def _island_radius(smoothed: np.ndarray, segments: Segmentation, label: int) -> float:
    """The half-light radius of a source and all those that it touches, taken as one."""
    on_island = np.append(segments.island == segments.island[label], False)[segments.labels]  # `SKY` reads the last
    centre = segmentation.centroid(smoothed, np.where(on_island, label, SKY), label, 1)
    growth = petrosian.curve_of_growth(smoothed * on_island, *centre)
    return petrosian.radius_holding(growth, growth[-1] / 2)


def _measure_in_box(box: Box, smoothed: np.ndarray, x: float, y: float, search_radius: float) -> Source:
    step = box.step
    segments, noise = box.segments, box.background.noise
    label = segmentation.nearest_source(segments.labels, *box.from_image(x, y), max(search_radius / step, 1.0))
    if label == SKY:
        return Source(x, y, math.nan, math.nan, box, box.pixels, box)
    centre = segmentation.centroid(smoothed, segments.labels, label, 2)

    touching = np.where(segments.island == segments.island[label], segments.flux, 0)
    pixels, halo, brightest = box.pixels, 0.0, int(touching.argmax())
    if touching[brightest] > _HALO_FLUX_RATIO * touching[label]:
        pixels = pixels.copy()
        halo = subtract_halo(pixels, segments.labels, brightest, tuple(segments.peak[brightest].tolist()), *centre)
        smoothed = segmentation.smooth(pixels)

    dominant = touching.sum() < _ISLAND_FLUX_RATIO * touching[label]  # so that light beyond a dip is its own
    outline = math.sqrt(np.count_nonzero(segments.labels == label) / math.pi)
    largest = outline * (_PETROSIAN_PER_OUTLINE if dominant else _PETROSIAN_PER_OUTLINE_IN_A_BLEND)
    segment = _Segment(pixels, smoothed, segments.labels, label, noise if dominant else math.inf, largest)
    centre, radius, flux, light = segment.about_nucleus(centre, _LOPSIDED_SIGMA * SMOOTHED_NOISE * noise)
    if dominant and not flux > _MOST_OF_OUTLINE * segments.flux[label]:  # that was only a knot or a lobe
        centre, radius, flux, light = segment.about(
            segmentation.centroid(smoothed, segments.labels, label, 1), math.inf
        )
    if not radius > 0:
        return Source(x, y, math.nan, math.nan, box, box.pixels, box)

    brightness = flux / 2 / (math.pi * radius**2)
    return Source(
        x=box.left + step * centre[0],
        y=box.bottom + step * centre[1],
        radius=step * radius,
        flux=step**2 * flux,
        box=box,
        light=light,
        finest_box=box,
        label=label,
        halo=halo / brightness,
        separation=math.inf if brightest == label else step * math.dist(centre, segments.peak[brightest]),
        island_radius=0.0 if dominant else step * _island_radius(smoothed, segments, label),
    )


def _measure_at_scale(image: Pixels, x: float, y: float, step: int, search_radius: float) -> Source:
    """If the source's centre turns out to lie far from the position, the box is moved there."""
    source = _measure_in_box(*look(image, x, y, step), x, y, search_radius)
    if _OFF_MIDDLE * step < math.hypot(source.x - x, source.y - y) < BOX / 3 * step:
        box, smoothed = look(image, source.x, source.y, step)
        moved = _measure_in_box(replace(box, centre_known=source.box.centre_known), smoothed, x, y, search_radius)
        return moved if moved.found else source
    return source


def is_streak(source: Source) -> bool:
    """Whether a source runs on far beyond its radius, as a trail or a seam does."""
    box = source.box
    centre, radius = box.from_image(source.x, source.y), source.radius / box.step
    inner, outer = (radii * radius for radii in _STREAK_RADII)
    far = ridge_brightness(box.pixels, *centre, inner, outer)
    if not far > _STREAK_SIGMA * box.background.noise / math.sqrt(outer - inner):
        return False
    near = ridge_brightness(source.light, *centre, 0.0, radius)
    if min(far, ridge_brightness(box.pixels, *centre, radius, inner)) > _EVEN_STREAK * near:
        return True  # its other stretches may have been taken for neighbours
    own_far = ridge_brightness(source.light, *centre, inner, outer)
    return min(far, own_far) > max(_STREAK_BRIGHTNESS * source.brightness, _STREAK_RIDGE * near)


def _is_too_large(source: Source) -> bool:
    return source.radius > _LARGEST * source.box.step


def _needs_a_coarser_look(latest: Source, best: Source) -> bool:
    """Whether, after the `latest` measurement, a wider box might show a larger source than the `best` one so far."""
    box = latest.box
    if not latest.found:
        return box.step < _FAINT_BINNING
    return (
        (_is_too_large(latest) and latest.brightness > _HOST_BRIGHTNESS * best.brightness)
        or (is_uneven(box.background) and box.background.unevenness > _UNEVEN_BRIGHTNESS * best.brightness)
        or (box.step < _GROUPS_MERGE and latest.island_radius > _ISLAND_OF_HOST * _SMALLEST_HOST * 2 * box.step)
    )


def _is_better(coarse: Source, fine: Source) -> bool:
    """Whether a coarser look gives more of the same source's wings, and not its blend with a neighbour."""
    if not (_is_too_large(fine) and coarse.radius > _SMALLEST_BINNED * coarse.box.step):
        return False
    if fine.radius > _CUT_SHORT * fine.box.step:
        return coarse.brightness > _HOST_BRIGHTNESS * fine.brightness
    near = math.hypot(coarse.x - fine.x, coarse.y - fine.y) < _SAME_PLACE * fine.radius
    return near and fine.radius < coarse.radius < _SAME_SIZE * fine.radius


def _is_host(coarse: Source, fine: Source) -> bool:
    large = coarse.radius > max(_HOST_SIZE_RATIO * fine.radius, _SMALLEST_HOST * coarse.box.step)
    large = large and coarse.flux > _HOST_FLUX_RATIO * fine.flux
    near = math.hypot(coarse.x - fine.x, coarse.y - fine.y) < _HOST_EXTENT * coarse.radius
    return large and near and coarse.brightness > _HOST_BRIGHTNESS * fine.brightness and not is_streak(coarse)


def measure_band(image: Pixels, position: Position | None = None, band: int = 0) -> Source:
    """Measure the source at a position of one band, by default at its centre.

    The source is the one whose outline holds the position, or else comes nearest within a few pixels. If the
    position lies on a knot or an arm of a galaxy, it is the whole galaxy, so its centre may be far from the position.
    """
    x, y = position or middle_of(image.shape)
    search_radius = _SEARCH_PIXELS if position else stamp_search_radius(image.shape)
    farthest_edge = max(x, y, image.shape[1] - 1 - x, image.shape[0] - 1 - y)
    step = 1
    finest = best = latest = _measure_at_scale(image, x, y, step, search_radius)
    while (finest.found or finest.box.centre_known) and step * BOX / 2 < farthest_edge and step * _LARGEST < MAX_RADIUS:
        if not _needs_a_coarser_look(latest, best):
            break
        step *= 2
        latest = _measure_at_scale(image, x, y, step, search_radius)
        if latest.found and (not best.found or _is_better(latest, best) or _is_host(latest, best)):
            best = latest
    return replace(best, finest_box=finest.box, band=band)


def total_flux(image: np.ndarray, source: Source) -> float:
    """The counts within ten half-light radii of a source, in a sky-subtracted band, without its neighbours."""
    image, distance = np.array(image, np.float32), pixel_distances(image.shape, source.x, source.y)
    margin = 2 * _LOPSIDED_SIGMA * SMOOTHED_NOISE * measure_background(image).noise
    alone = isolate(image, segmentation.smooth(image), np.zeros(image.shape, int), 0, source.x, source.y, margin)
    own = distance < _OWN_KNOTS * source.radius
    return float(np.nansum(np.where(own, image, alone)[distance < _TOTAL_RADII * source.radius], dtype=float))


def stamp_search_radius(shape: tuple[int, ...]) -> float:
    """How far from the middle of a postage stamp its galaxy may lie, in pixels."""
    return max(_STAMP_SEARCH_PIXELS, _STAMP_SEARCH_FRACTION * min(shape))


def measure_source(image: MultibandImage, position: Position | None = None) -> Source:
    """Measure the source at a position of an image, or with none the one at the centre of a postage stamp.

    It is measured in the reference band or, where that is unknown, in the first band on the same grid that is known.
    """
    measured = (measure_band(image.bands[band], position, band) for band in image.same_grid)
    first = next(measured)
    if first.finest_box.centre_known:
        return first
    return next((source for source in measured if source.finest_box.centre_known), first)
