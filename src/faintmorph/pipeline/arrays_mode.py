"""`classify` on postage stamps that are arrays in memory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.pixel_checks import Likeness, likeness, unlike_bands
from faintmorph.images.stacks import Axes, Section, arrange, find_image_axes
from faintmorph.images.stretches import FULL_BYTE, STRETCHES, fits_in_bytes, is_burnt_out, undo_stretch
from faintmorph.images.tally import Tally
from faintmorph.pipeline.catalogue import CatalogueRows, running_number
from faintmorph.pipeline.classifier import Galaxy
from faintmorph.pipeline.mode import Mode, Results, WorkUnit, join_results
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.stamps_mode import split_stamps
from faintmorph.pipeline.vetting import band_status
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.executors import Task

_NAME = "the array"
_SECONDS_PER_ARRAY = 0.7e-3
_MOST_LIKELY_BANDS = 6  # as ugrizy; an array (n, y, x) with more planes is n galaxies without question
_USUAL_BANDS = 3


def _is_display_colour(cube: np.ndarray) -> bool:
    return len(cube) == 3 and (cube.dtype == np.uint8 or is_burnt_out(cube))


def _image_of(cube: np.ndarray, options: Options) -> MultibandImage:
    if not options.stretch:
        return MultibandImage.of_array(cube)
    channels = np.asarray(cube[::-1], np.float32) / FULL_BYTE  # the channels of a picture run from red to blue
    colour = options.model.settings.input.colour and len(cube) == 3
    return MultibandImage(tuple(undo_stretch(channels, options.stretch, colour=colour)), from_picture=True)


def classify_arrays(cubes: Sequence[np.ndarray], options: Options) -> Arrays:
    """Postage stamps in memory, each shaped (band, y, x)."""
    galaxies = (Galaxy(_image_of(cube, options).with_overrides(options.overrides)) for cube in cubes)
    predictions = options.classifier().each(galaxies)["predictions"]
    predictions["status"] |= band_status(options.bands)
    return {"predictions": predictions}


def _layout(array: np.ndarray, bands: int, *, one_galaxy: bool) -> Axes:
    """Which axes of an array are which. `bands` is the number that the user named."""
    if array.ndim > 2 and not len(array) and not one_galaxy:
        return Axes(array.shape, array.ndim - 2, band=1 if array.ndim == 4 else None, galaxy=0)
    axes = find_image_axes(np.shape(array), bands)
    if axes is None or array.dtype.kind not in "fiu" or len(axes.others) > 2 - one_galaxy:
        forms = "(y, x), (band, y, x) or (y, x, band)" + ("" if one_galaxy else ", or be a stack of such")
        raise InputError(_NAME, f"a stamp must be numbers shaped {forms}, not {np.shape(array)}")

    def plane(section: Section) -> np.ndarray:
        return np.ma.filled(array[tuple(slice(None) if at is None else at for at in section)].astype("f4"), np.nan)

    if len(axes.others) != 1:
        axes = arrange(axes, bands, plane)[0] if axes.others else axes
        if axes.band is None and len(axes.others) > 1:
            return axes._replace(galaxy=axes.others[0], band=axes.others[1])
        return axes
    as_bands, length = axes._replace(band=axes.others[0]), axes.shape[axes.others[0]]
    is_last = axes.others[0] > axes.y
    if array.ndim == 4:  # the axis of length 1 settles it
        return as_bands if axes.others[0] else axes._replace(galaxy=0)
    if one_galaxy or length == bands or (is_last and length == 3 and array.dtype == np.uint8):
        return as_bands
    if not bands and length <= _MOST_LIKELY_BANDS:
        planes = [plane(as_bands.section(band=band)) for band in range(length)]
        verdict = likeness(planes)
        if verdict is Likeness.SAME and is_last:
            return as_bands
        in_doubt = verdict is Likeness.SAME or (verdict is Likeness.UNSURE and (is_last or length == _USUAL_BANDS))
        if in_doubt and not unlike_bands(planes):
            cause = f"is shaped {array.shape}, and its {length} planes {Likeness.UNSURE.value}"
            raise InputError(_NAME, f"{cause}; name the `bands` of one galaxy, or give a list of several")
    return axes._replace(galaxy=axes.others[0])


def _cubes(array: np.ndarray, bands: Sequence[str], *, one_galaxy: bool) -> list[np.ndarray]:
    """A view (band, y, x) of each galaxy."""
    axes = _layout(array, len(bands), one_galaxy=one_galaxy)
    order = [axis for axis in (axes.galaxy, axes.band, axes.y, axes.y + 1) if axis is not None]
    moved = array.transpose([*(axis for axis in range(array.ndim) if axis not in order), *order])
    moved = moved[(0,) * (array.ndim - len(order))]
    moved = moved[None] if axes.galaxy is None else moved
    return list(moved[:, None] if axes.band is None else moved)


class ArraysMode(Mode):
    """`--stamps` for one stamp, a stack of them with its bands first or last, or a list of stamps."""

    name = "stamps"

    def __init__(self, stamps: Any, options: Options) -> None:
        self.options, self.problems, self.notes, self.tally = options, {}, [], Tally()
        if isinstance(stamps, np.ndarray):
            cubes = _cubes(stamps, options.bands, one_galaxy=False)
        else:
            cubes = [_cubes(np.asanyarray(stamp), options.bands, one_galaxy=True)[0] for stamp in stamps]
        if options.stretch and not all(map(fits_in_bytes, cubes)):
            raise SettingError("arrays must be in linear flux; `stretch` is for pictures, which have 8 bits")
        if not options.stretch and any(map(_is_display_colour, cubes)):
            cause = f"has three channels of 8 bits, as a picture has; name its `stretch` ({', '.join(STRETCHES)})"
            raise InputError(_NAME, cause)
        if options.psf:  # one that does not suit the stamps is reported now, and not by every task
            for count in {len(cube) for cube in cubes}:
                for band in range(count):
                    options.psf.for_band(band, [""] * count, options.overrides.pixel_scale_arcsec)
        spans = split_stamps(len(cubes))
        self._cubes = [cubes[span] for span in spans]
        self.units = [
            WorkUnit(number, f"stamps from {span.start}", [], _SECONDS_PER_ARRAY * len(some), len(some))
            for number, (span, some) in enumerate(zip(spans, self._cubes, strict=True))
        ]

    def task(self, unit: WorkUnit) -> Task:
        return partial(classify_arrays, self._cubes[unit.number], self.options)

    def merge(self, results: Results, scratch: Path | None = None) -> CatalogueRows:
        predictions = join_results(results, classify_arrays([], self.options))[0]["predictions"]
        count = len(predictions)
        unknown = np.full(count, np.nan)
        scales = [self.options.overrides.pixel_scale_arcsec]
        return CatalogueRows(running_number(count), unknown, unknown, predictions, [""], np.zeros(count, int), scales)
