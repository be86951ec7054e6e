"""Limits of size. Each is checked against a header, before any pixel is read."""

from faintmorph.runtime.errors import InputError

MIN_SIDE = 5  # pixels; anything narrower is not an image
MAX_STAMP_SIDE = 12_000
MAX_IMAGE_SIDE = 100_000
MAX_UNPACKED_BYTES = 8 * 2**30  # a .gz or .bz2 file, which has to be unpacked in memory
MAX_DETECTED_PIXELS = 625_000_000  # detection holds one whole band in memory
MAX_PSF_SIDE = 2_048
MAX_RADIUS = 3_000  # pixels


def require_stamp_size(source: object, shape: tuple[int, ...]) -> None:
    """Refuse a stamp that is too large to hold in memory."""
    if max(shape) > MAX_STAMP_SIDE:
        raise InputError(source, f"is {max(shape)} pixels across, and the limit for a stamp is {MAX_STAMP_SIDE}")
