"""Finding where an image's sources are, with sep. They are then measured as a catalogue's positions are."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import sep

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.planes import read_whole
from faintmorph.measure.background import NOISE_FLOOR, measure_background
from faintmorph.measure.boxes import Position, same_box
from faintmorph.measure.segmentation import SMOOTHED_NOISE, smooth
from faintmorph.measure.sources import Source, measure_source
from faintmorph.runtime.errors import InputError

#: In the smoothed image, and of its own noise. This reaches diffuse galaxies down to the model's least S/N.
_THRESHOLD_SIGMA, _MIN_AREA = 3.0, 8
_LISTED_SNR = 4.5  # within the outline, in the one band; the other bands may bring it to the model's least
_LOPSIDED_PIXELS = 2.5  # between an outline's peak and its centroid; beyond this both are measured
_MUCH_BLANK = 0.1  # of a band; less is the masks of stars and trails, which another band is not worth reading for
_MESH = 256  # pixels. A small image gets one sky level, since a mesh would follow any galaxy that fills it
_NOISE_ROWS, _NOISE_STRIPS = 64, 8

_SAME_SOURCE = 0.5  # half-light radii between two measured centres
_CELL = 64  # pixels
_FOLLOWED = 2  # a source is measured again from its centre at most so many times


def _subtract_sky(image: np.ndarray) -> float:
    """Subtract the sky in place, set the unknown pixels to 0, and return the noise."""
    gaps = ~np.isfinite(image)
    step = max(_NOISE_ROWS, len(image) // _NOISE_STRIPS)
    rows = np.flatnonzero(~gaps.all(axis=1))
    sample = image[rows[np.arange(len(rows)) % step < _NOISE_ROWS]]
    sky, noise, _ = measure_background(sample[:, np.isfinite(sample).any(axis=0)], sky_fraction=1.0)
    image -= np.float32(sky)
    image[gaps] = 0
    # sep passes over a mesh cell that is more than half unknown. If all are, the one level above has to do.
    if min(image.shape) >= 4 * _MESH:
        sep.Background(image, mask=gaps, bw=_MESH, bh=_MESH).subfrom(image)
        image[gaps] = 0
    return noise or NOISE_FLOOR * float(image.max(initial=0))


def _detect_in_band(image: np.ndarray, name: object) -> np.ndarray:
    """The (x, y) of every place that may have a source.

    The image is float32, with NaN where nothing is known. It is used as scratch space, and is changed.
    """
    noise = _subtract_sky(image)
    if not noise > 0:
        return np.empty((0, 2))
    sep.set_extract_pixstack(max(300_000, min(image.size, 5_000_000)))
    sep.set_sub_object_limit(16_384)
    smoothed, threshold = smooth(image, in_place=True), _THRESHOLD_SIGMA * SMOOTHED_NOISE * noise
    try:
        found = sep.extract(
            smoothed, threshold, minarea=_MIN_AREA, filter_kernel=None, deblend_cont=0.001, deblend_nthresh=24
        )
    except Exception as error:  # sep raises nothing narrower
        raise InputError(name, f"is too crowded to detect sources in ({error}); use --catalog") from error
    found = found[found["flux"] > _LISTED_SNR * noise * np.sqrt(found["npix"])]
    peaks, centroids = np.column_stack([found["xpeak"], found["ypeak"]]), np.column_stack([found["x"], found["y"]])
    # The peak of a large galaxy's outline may be a star in front of it, and a blend's centroid may lie on neither.
    return np.concatenate([centroids, peaks[np.hypot(*(centroids - peaks).T) > _LOPSIDED_PIXELS]])


def detect_positions(image: MultibandImage, name: object) -> np.ndarray:
    """The (x, y) of every place that may have a source, from the bottom up. `name` is the image's, for messages.

    They are sought in the reference band and, where much of that is blank, in the other bands on its grid.
    """
    found, unsearched = [], None
    for band in image.same_grid:
        pixels = read_whole(image.bands[band])
        blank = ~np.isfinite(pixels)
        if unsearched is not None:
            pixels[~unsearched] = np.nan
            blank &= unsearched
        unsearched = blank if np.count_nonzero(blank) > _MUCH_BLANK * blank.size else None
        del blank
        found.append(_detect_in_band(pixels, name))
        if unsearched is None:
            break
    positions = np.concatenate(found)
    return positions[np.argsort(positions[:, 1], kind="stable")]


class _Register:
    """Tells whether a source has been measured before. A galaxy is found once from each of its knots."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], list[tuple[float, float, float]]] = defaultdict(list)

    def is_new(self, source: Source) -> bool:
        """Record the source, unless one with nearly the same centre is there already."""
        x, y, reach = source.x, source.y, max(_SAME_SOURCE * source.radius, 1.0)
        for other_x, other_y, other_reach in self._cells.get((int(x // _CELL), int(y // _CELL)), []):
            if math.hypot(x - other_x, y - other_y) < min(reach, other_reach):
                return False
        for column in range(int((x - reach) // _CELL), int((x + reach) // _CELL) + 1):
            for row in range(int((y - reach) // _CELL), int((y + reach) // _CELL) + 1):
                self._cells[column, row].append((x, y, reach))
        return True


def _measure_from_centre(image: MultibandImage, position: Position) -> tuple[Position, Source]:
    """The centre of the source at a position, and the measurement that a catalogue with that centre would get."""
    source = measure_source(image, position)
    for _ in range(_FOLLOWED):
        if not source.found or same_box((source.x, source.y), position):
            return (source.x, source.y), source
        position = source.x, source.y
        source = measure_source(image, position)
    return position, source


def distinct_sources(image: MultibandImage, positions: np.ndarray) -> Iterator[tuple[Position, Source]]:
    """The centre and the measurement of each source at these positions (x, y), once."""
    register = _Register()
    for x, y in positions.tolist():
        centre, source = _measure_from_centre(image, (x, y))
        if source.found and register.is_new(source):
            yield centre, source
