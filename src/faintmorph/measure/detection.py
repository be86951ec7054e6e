"""Finding where an image's sources are. They are then measured as a catalogue's positions are.

The image is searched a strip at a time, with the segmentation that measuring uses, so memory does not grow with it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.places import Places
from faintmorph.measure.boxes import corner
from faintmorph.measure.segmentation import segment, smooth
from faintmorph.measure.sky_map import SkyMap
from faintmorph.measure.sources import Sources, measure_sources
from faintmorph.runtime.executors import split_into_tasks

#: In the smoothed image, and of its own noise. This reaches diffuse galaxies down to the model's least S/N.
_THRESHOLD_SIGMA, _MIN_AREA = 3.0, 8
_LISTED_SNR = 4.5  # within the outline, in the one band; the other bands may bring it to the model's least
_LOPSIDED_PIXELS = 2.5  # between an outline's centroid and a peak of it; beyond this both are measured
_MUCH_BLANK = 0.1  # of a band; less is the masks of stars and trails, which another band is not worth reading for
GAP_CELL = 16  #: pixels
_STRIP_ROWS, _STRIP_MARGIN = 24 * GAP_CELL, 32  # a source belongs to the strip that holds its peak

_SAME_SOURCE = 0.5  # half-light radii between two measured centres
_CELL = 64  # pixels
_FOLLOWED = 2  # a source is measured again from its centre at most so many times


def _positions_in(pixels: np.ndarray, noise: float, own_rows: slice) -> np.ndarray:
    """The (x, y) of every place in sky-subtracted pixels that may have a source."""
    labels, found, peaks = segment(smooth(pixels), noise, _THRESHOLD_SIGMA, _THRESHOLD_SIGMA)
    listed = (found["area"] >= _MIN_AREA) & (found["flux"] > _LISTED_SNR * noise * np.sqrt(found["area"]))
    centroids = np.column_stack([found["centroid_x"], found["centroid_y"]])
    # A peak in a large galaxy's outline may be a star in front of it, and a blend's centroid may lie on neither.
    peaks = peaks[:, :2]
    source_of = labels[peaks[:, 1].astype(int), peaks[:, 0].astype(int)]
    apart = listed[source_of] & (np.hypot(*(centroids[source_of] - peaks).T) > _LOPSIDED_PIXELS)
    rows = np.concatenate([found["peak_y"][listed], peaks[apart, 1]])
    return np.concatenate([centroids[listed], peaks[apart]])[(rows >= own_rows.start) & (rows < own_rows.stop)]


def _searched_bands(image: MultibandImage) -> dict[int, SkyMap]:
    """The reference band and, for as long as much of the last is blank, the other bands on its grid."""
    skies = {}
    for band in image.same_grid:
        skies[band] = SkyMap.measure(image.bands[band])
        if skies[band].blank <= _MUCH_BLANK:
            break
    return skies


def _cells_with_gaps(pixels: np.ndarray) -> np.ndarray:
    """Whether each square of `GAP_CELL` pixels holds one that is unknown."""
    rows = np.array([pixels[span].sum(axis=0) for span in split_into_tasks(len(pixels), GAP_CELL)])
    return ~np.isfinite(np.add.reduceat(rows, np.arange(0, pixels.shape[1], GAP_CELL), axis=1))


def detect_positions(image: MultibandImage, gaps: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The (x, y) of every place that may have a source, from the bottom up and a strip at a time.

    `gaps` is given the rows of a map of the reference band: which squares of `GAP_CELL` pixels hold unknown ones.
    """
    skies = _searched_bands(image)
    for own in split_into_tasks(image.shape[0], _STRIP_ROWS):
        bottom = max(own.start - _STRIP_MARGIN, 0)
        rows, own_rows = slice(bottom, own.stop + _STRIP_MARGIN), slice(own.start - bottom, own.stop - bottom)
        found, searched = [np.empty((0, 2))], None
        for band, sky in skies.items():
            pixels = image.bands[band][rows, :] - sky.of_rows(rows)
            if band == image.reference:
                gaps.extend(_cells_with_gaps(pixels[own_rows]))
            if len(skies) > 1:
                known = np.isfinite(pixels)
                if searched is not None:
                    pixels[searched] = np.nan
                searched = known if searched is None else known | searched
            if sky.noise > 0:
                found.append(_positions_in(pixels, sky.noise, own_rows))
            if searched is None or searched.all():
                break
        positions = np.concatenate(found) + np.array([0, bottom])
        yield positions[np.argsort(positions[:, 1], kind="stable")]


class _Register:
    """Tells whether a source has been measured before. A galaxy is found once from each of its knots."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], list[tuple[float, float, float]]] = defaultdict(list)

    def is_new(self, x: float, y: float, radius: float) -> bool:
        """Record a source, unless one with nearly the same centre is there already."""
        reach = max(_SAME_SOURCE * radius, 1.0)
        for other_x, other_y, other_reach in self._cells.get((int(x // _CELL), int(y // _CELL)), []):
            if math.hypot(x - other_x, y - other_y) < min(reach, other_reach):
                return False
        for column in range(int((x - reach) // _CELL), int((x + reach) // _CELL) + 1):
            for row in range(int((y - reach) // _CELL), int((y + reach) // _CELL) + 1):
                self._cells[column, row].append((x, y, reach))
        return True


def _measure_from_centres(places: Places[MultibandImage]) -> Sources:
    """The measurements that a catalogue with each source's centre would get. The places are moved there."""
    sources, rows = measure_sources(places), np.arange(len(places))
    for _ in range(_FOLLOWED):
        x, y = sources.measured["x"][rows], sources.measured["y"][rows]
        other_box = (corner(x) != corner(places.x[rows])) | (corner(y) != corner(places.y[rows]))
        places.x[rows], places.y[rows] = x, y
        if not (rows := rows[other_box]).size:
            break
        sources.put(rows, measure_sources(places[rows]), np.arange(len(rows)))
    return sources


def distinct_sources(
    image: MultibandImage, strips: Iterable[np.ndarray], batch: int
) -> Iterator[tuple[Places[MultibandImage], Sources]]:
    """The centre and the measurement of each source at these strips' positions, once, and at most `batch` at a time."""
    register = _Register()
    for positions in strips:
        for span in split_into_tasks(len(positions), batch):
            places = Places.on(image, *positions[span].T)
            sources = _measure_from_centres(places)
            found = np.flatnonzero(sources.found)
            new = found[[register.is_new(*each) for each in sources.measured[["x", "y", "radius"]][found].tolist()]]
            if new.size:
                yield places[new], sources if len(new) == len(places) else sources.take(new)
