"""Reading JPEG and PNG pictures, and undoing their display stretch."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from faintmorph.images.limits import require_stamp_size
from faintmorph.runtime.errors import InputError, require_choice
from faintmorph.runtime.paths import PathLike

PICTURE_ENDINGS = (".jpg", ".jpeg", ".png")
_WHITE_PATCH = 4  # pixels; counts of photons may peak at 255 too, but in just one
FULL_BYTE = 255

#: Flux, up to a factor and a sky level, from the mean of the channels on a scale of 0 to 1.
STRETCHES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sdss": lambda level: np.sinh(8.1 * level),
    "legacy": lambda level: np.sinh(20**0.5 * level),
    "efigi": lambda level: level**3,
    "linear": lambda level: level,
}


def fits_in_bytes(pixels: np.ndarray) -> bool:
    """Whether they are all whole numbers from 0 to 255, whatever their type."""
    pixels = np.asarray(pixels)
    return all(np.array_equal(some, np.clip(np.rint(some), 0, FULL_BYTE)) for some in (pixels.flat[:8], pixels))


def is_burnt_out(pixels: np.ndarray) -> bool:
    """Whether they are those of an 8-bit image with a white patch, though their type is wider."""
    return fits_in_bytes(pixels) and bool(np.count_nonzero(pixels == FULL_BYTE) >= _WHITE_PATCH)


def require_stretch(path: object, stretch: str | None) -> str:
    """Refuse a JPEG or PNG image whose stretch was not given: it must never be taken for linear flux."""
    if not stretch:
        cause = f"is a picture, stretched for display; name its stretch (--stretch {'|'.join(STRETCHES)})"
        raise InputError(path, cause)
    return stretch


def read_picture(path: PathLike, stretch: str, *, colour: bool = False) -> np.ndarray:
    """Return a picture as linear flux, shaped (band, y, x), with its bottom row first as in FITS.

    There is one plane, or with `colour` three, from blue to red. These stretches scale all channels of a pixel by one
    factor, so the flux is shared among the channels in their displayed proportions.
    """
    require_choice("stretch", stretch, STRETCHES)
    try:
        with Image.open(path) as picture:
            require_stamp_size(path, picture.size)
            if picture.mode.startswith("I"):
                channels = np.repeat(np.asarray(picture, np.float32)[None] / 65535, 3, axis=0)
            else:
                channels = (
                    np.asarray(picture.convert("RGB")).transpose(2, 0, 1)[::-1].astype(np.float32, "C") / FULL_BYTE
                )
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(path, f"is not a readable picture ({error})") from error
    return undo_stretch(channels[:, ::-1], stretch, colour=colour)


def undo_stretch(channels: np.ndarray, stretch: str, *, colour: bool = False) -> np.ndarray:
    """Linear flux from displayed channels (band, y, x), on a scale of 0 to 1. See `read_picture`."""
    level = channels.mean(axis=0, keepdims=True)
    flux = STRETCHES[stretch](level)
    return flux * (channels + 1e-3) / (level + 1e-3) if colour else flux
