"""Which axes of an array are y and x, which counts bands, and which counts galaxies."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from faintmorph.images.limits import MIN_SIDE
from faintmorph.images.pixel_checks import Likeness, likeness
from faintmorph.images.regions import Pixels

MAX_UNNAMED_BANDS = 12  #: S-PLUS has this many; more planes with no names are not bands
_NEARLY_SQUARE, _OBLONG = 1.5, 2.5  # ratios of an image's sides

Section = tuple[int | None, ...]  #: an index for each axis of an array, and None for y and x


class Axes(NamedTuple):
    """How an array is laid out. The x axis follows the y axis."""

    shape: tuple[int, ...]
    y: int
    band: int | None = None
    galaxy: int | None = None

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.shape[self.y], self.shape[self.y + 1]

    @property
    def others(self) -> list[int]:
        """The axes that count planes."""
        return [axis for axis, n in enumerate(self.shape) if n > 1 and axis not in (self.y, self.y + 1)]

    @property
    def bands(self) -> int:
        return 1 if self.band is None else self.shape[self.band]

    @property
    def galaxies(self) -> int:
        return 1 if self.galaxy is None else self.shape[self.galaxy]

    def section(self, galaxy: int = 0, band: int = 0) -> Section:
        """Where one plane is."""
        return _section(self, galaxy, band)


@lru_cache(maxsize=256)  # the stamps of a folder are nearly all laid out alike
def _section(axes: Axes, galaxy: int, band: int) -> Section:
    at: dict[int | None, int | None] = {axes.y: None, axes.y + 1: None, axes.band: band, axes.galaxy: galaxy}
    return tuple(at.get(axis, 0) for axis in range(len(axes.shape)))


@lru_cache(maxsize=256)
def section_text(section: Section) -> str:
    """A plane as NumPy indexes it, such as "[2,:,:]"; "" for a whole 2-D image."""
    return f"[{','.join(':' if at is None else str(at) for at in section)}]" if len(section) > 2 else ""


@lru_cache(maxsize=256)
def find_image_axes(shape: tuple[int, ...], named_bands: int = 0) -> Axes | None:
    """Find y and x: the last two axes, unless the last is too short or too unlike the two before it to be x."""
    if len(shape) < 2 or not all(shape):
        return None
    y = len(shape) - 2
    if len(shape) > 2 and min(shape[-3:-1]) >= MIN_SIDE:
        before, last = shape[-3:-1], shape[-1]
        short = last < MIN_SIDE or (last <= MAX_UNNAMED_BANDS < min(before))
        odd_one_out = before[0] == before[1] != last
        unlike = max(before) < _NEARLY_SQUARE * min(before) and not 1 / _OBLONG < last / before[1] < _OBLONG
        y -= short or ((odd_one_out or unlike) and MAX_UNNAMED_BANDS < before[0] != named_bands)
    if len(shape) == 4 and shape[2] <= MAX_UNNAMED_BANDS < shape[0] == shape[1] and shape[2] != shape[3]:
        y = 0  # (y, x, band, n), as MATLAB and Julia keep images
    axes = Axes(shape, y)
    return axes if min(axes.image_shape) >= MIN_SIDE and len(axes.others) <= 2 else None


def arrange(axes: Axes, named_bands: int, read: Callable[[Section], Pixels]) -> tuple[Axes, Likeness | None]:
    """Tell the axis of bands from that of galaxies. Returns also what the pixels said, if it came to that.

    Where they are unsure, a lone axis is left as that of the bands.
    """

    def along(axis: int) -> Likeness:
        trial = axes._replace(band=axis)
        return likeness([read(trial.section(band=band)) for band in range(trial.bands)])

    def with_bands(band: int | None) -> Axes:
        return axes._replace(band=band, galaxy=next((axis for axis in axes.others if axis != band), None))

    short: Sequence[int] = [axis for axis in axes.others if axes.shape[axis] <= MAX_UNNAMED_BANDS]
    if named := [axis for axis in axes.others if axes.shape[axis] == named_bands]:
        return with_bands(named[-1]), None
    if not short or (named_bands == 1 and len(axes.others) == 1):
        return with_bands(None), None
    if len(axes.others) == 1:
        verdict = along(short[0])
        return with_bands(None if verdict is Likeness.DIFFERENT else short[0]), verdict
    if short == axes.others[:1] and along(short[0]) is Likeness.DIFFERENT and short[0] < axes.y:
        return with_bands(axes.others[1]), None  # a few galaxies in many bands
    swapped = len(short) == 2 and along(short[1]) is Likeness.DIFFERENT and along(short[0]) is Likeness.SAME
    return with_bands(short[0] if swapped else short[-1]), None
