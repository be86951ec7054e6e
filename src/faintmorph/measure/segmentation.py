"""Dividing a smoothed image among its sources. Only an island with several distinct peaks needs a watershed."""

import numpy as np

from faintmorph.images.smoothing import blur
from faintmorph.measure.ranks import sort_descending
from faintmorph.measure.watershed import SKY, flood, group
from faintmorph.runtime.compiled import kernel

#: A binomial filter of sigma 1 pixel, near enough to a matched filter for any survey's stars.
SMOOTHING = tuple(np.array([1, 4, 6, 4, 1], np.float32) / 16)
#: Smoothing multiplies the scatter of white noise by this.
SMOOTHED_NOISE = float(np.sum(np.square(SMOOTHING)))

# In sigmas of the smoothed image:
OUTLINE = 1.5  #: a source's edge, as SExtractor is usually set
SOURCE_PEAK = 4.0  #: noise reaches this about once in ten boxes
_DISTINCT_PEAK = 4.0  # above the saddle; a lower bump on a source is noise

#: What lies within a source's outline. The centroid is weighted by the brightness, and the nucleus by its square.
#: Sources whose outlines touch have the same `island`.
SEGMENT = np.dtype(
    [
        *[(name, "f8") for name in ("flux", "area", "squares", "peak_x", "peak_y")],
        *[(name, "f8") for name in ("centroid_x", "centroid_y", "nucleus_x", "nucleus_y")],
        ("island", "i8"),
    ]
)


def smooth(image: np.ndarray) -> np.ndarray:
    """A sky-subtracted image, smoothed. Unknown pixels count as sky."""
    smoothed = np.empty(image.shape, np.float32)
    blur(np.require(image, np.float32, ["C", "W"]), SMOOTHING, smoothed)
    return smoothed


@kernel
def _claim_run(image: np.ndarray, outline: np.float32, labels: np.ndarray, row: int, x: int, run: np.ndarray) -> None:
    """Mark the stretch of a row, about column `x`, that lies above the outline. `run` becomes (row, start, stop)."""
    start = stop = x
    while start > 0 and image[row, np.uint64(start - 1)] > outline:
        start -= 1
    while stop < image.shape[1] and image[row, np.uint64(stop)] > outline:
        stop += 1
    for column in range(start, stop):
        labels[row, np.uint64(column)] = 0
    run[0], run[1], run[2] = row, start, stop


@kernel
def _claim_island(
    image: np.ndarray, outline: np.float32, labels: np.ndarray, row: int, x: int, runs: np.ndarray
) -> int:
    """Label with 0 all that is joined to a pixel above the outline. Fills the first of `runs`, and counts them."""
    _claim_run(image, outline, labels, row, x, runs[0])
    done, count = 0, 1
    while done < count:
        for row in (runs[done, 0] - 1, runs[done, 0] + 1):
            x, stop = max(runs[done, 1] - 1, 0), min(runs[done, 2] + 1, image.shape[1])
            while 0 <= row < image.shape[0] and x < stop:
                if labels[row, np.uint64(x)] == SKY and image[row, np.uint64(x)] > outline:
                    _claim_run(image, outline, labels, row, x, runs[count])
                    x, count = runs[count, 2], count + 1
                x += 1
        done += 1
    return count


@kernel
def _summits(image: np.ndarray, runs: np.ndarray, level: np.float32) -> tuple[int, int, int, int]:
    """An island's number of local maxima above `level`, its area, and the (x, y) of its highest pixel."""
    (height, width), count, area, highest, peak_x, peak_y = image.shape, 0, 0, np.float32(0), 0, 0
    for run in range(len(runs)):
        row, area = runs[run, 0], area + runs[run, 2] - runs[run, 1]
        below, above = max(row - 1, 0), min(row + 1, height - 1)
        for x in range(runs[run, 1], runs[run, 2]):
            value, left, right = image[row, np.uint64(x)], np.uint64(max(x - 1, 0)), np.uint64(min(x + 1, width - 1))
            if (value >= image[row, left]) & (value >= image[row, right]):
                if value > highest:
                    highest, peak_x, peak_y = value, x, row
                around = max(image[below, left], image[below, x], image[below, right])
                around = max(around, image[above, left], image[above, x], image[above, right])
                count += value >= max(around, level)
    return count, area, peak_x, peak_y


@kernel
def _in_order_of_height(image: np.ndarray, labels: np.ndarray, runs: np.ndarray, area: int) -> np.ndarray:
    """The flat indices of an island's pixels, from the highest down. They lose their labels."""
    order, count = np.empty(area, np.int32), 0
    for run in range(len(runs)):
        for x in range(runs[run, 1], runs[run, 2]):
            order[count], labels[runs[run, 0], x], count = runs[run, 0] * image.shape[1] + x, SKY, count + 1
    sort_descending(order, image.reshape(image.size))
    return order


@kernel
def _start_segment(source: np.void, x: float, y: float, island: int) -> None:
    source["flux"] = source["area"] = source["squares"] = 0
    source["centroid_x"] = source["centroid_y"] = source["nucleus_x"] = source["nucleus_y"] = 0
    source["peak_x"], source["peak_y"], source["island"] = x, y, island


@kernel
def _add_up(
    image: np.ndarray, labels: np.ndarray, runs: np.ndarray, source_of: np.ndarray, sources: np.ndarray
) -> None:
    """Relabel an island's pixels from their basins to their sources, and add them to those sources' sums."""
    for run in range(len(runs)):
        row, x = runs[run, 0], np.int64(runs[run, 1])
        while x < runs[run, 2]:
            basin, first, flux, squares, flux_x, squares_x = labels[row, x], x, 0.0, 0.0, 0.0, 0.0
            label = source_of[basin]
            while x < runs[run, 2] and labels[row, np.uint64(x)] == basin:
                value, labels[row, np.uint64(x)] = np.float64(image[row, np.uint64(x)]), label
                flux, flux_x = flux + value, flux_x + value * x
                squares, squares_x, x = squares + value * value, squares_x + value * value * x, x + 1
            source = sources[label]
            source["flux"] += flux
            source["area"] += x - first
            source["squares"] += squares
            source["centroid_x"] += flux_x
            source["centroid_y"] += flux * row
            source["nucleus_x"] += squares_x
            source["nucleus_y"] += squares * row


@kernel
def segment(smoothed: np.ndarray, noise: float, outline_sigma: float, peak_sigma: float) -> tuple:
    """Segment a smoothed image. `noise` is that of a pixel before smoothing.

    Returns each pixel's source or `SKY`; a `SEGMENT` for each source; and rows of (x, y, height above its saddle) for
    every distinct peak, those of pieces included.
    """
    (height, width), sigma = smoothed.shape, noise * SMOOTHED_NOISE
    outline, seed, distinct = np.float32(outline_sigma * sigma), np.float32(peak_sigma * sigma), _DISTINCT_PEAK * sigma
    labels, runs = np.empty((height, width), np.int32), np.empty((height * ((width + 1) // 2), 3), np.int32)
    most = ((height + 1) // 2) * ((width + 1) // 2)  # no two peaks are neighbours
    sources, peaks, count, peak_count = np.empty(most, SEGMENT), np.empty((most, 3)), 0, 0
    for row in range(height):
        for x in range(width):
            labels[row, x] = SKY
    for row in range(height):
        seeds = False
        for x in range(width):
            seeds |= (smoothed[row, x] > seed) & (labels[row, x] == SKY)
        for x in range(width if seeds else 0):
            if not (smoothed[row, x] > seed and labels[row, x] == SKY):
                continue
            island, first = runs[: _claim_island(smoothed, outline, labels, row, x, runs)], count
            summits, area, peak_x, peak_y = _summits(smoothed, island, np.float32(outline + distinct))
            if summits > 1:
                basins, saddles = flood(smoothed, _in_order_of_height(smoothed, labels, island, area), labels)
                source_of = group(basins, saddles, distinct)
                for number, basin in enumerate(basins):
                    if source_of[number] == number:
                        _start_segment(sources[count], basin["x"], basin["y"], first)
                        source_of[number], count = count, count + 1
                    else:
                        source_of[number] = source_of[source_of[number]]
                    if basin["height"] > distinct:
                        peaks[peak_count, 0], peaks[peak_count, 1] = basin["x"], basin["y"]
                        peaks[peak_count, 2], peak_count = basin["height"], peak_count + 1
            else:
                _start_segment(sources[count], float(peak_x), float(peak_y), first)
                source_of = np.empty(1, np.int64)
                source_of[0], count = count, count + 1
                peaks[peak_count, 0], peaks[peak_count, 1] = peak_x, peak_y
                peaks[peak_count, 2], peak_count = smoothed[peak_y, peak_x], peak_count + 1
            _add_up(smoothed, labels, island, source_of, sources)
    for source in sources[:count]:
        source["centroid_x"] /= source["flux"]
        source["centroid_y"] /= source["flux"]
        source["nucleus_x"] /= source["squares"]
        source["nucleus_y"] /= source["squares"]
    return labels, sources[:count], peaks[:peak_count]


@kernel
def nearest_source(labels: np.ndarray, x: float, y: float, radius: float) -> int:
    """The source whose outline holds (x, y), or else comes nearest within `radius` pixels; `SKY` if none does."""
    nearest, source = radius * radius, SKY
    for row in range(max(int(y - radius), 0), min(int(y + radius) + 2, labels.shape[0])):
        for column in range(max(int(x - radius), 0), min(int(x + radius) + 2, labels.shape[1])):
            squared = (column - x) * (column - x) + (row - y) * (row - y)
            if labels[row, column] != SKY and squared < nearest:
                nearest, source = squared, labels[row, column]
    return source
