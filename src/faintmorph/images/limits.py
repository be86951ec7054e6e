"""Limits of size. Each is checked before any pixel is read."""

import math

from faintmorph.runtime.errors import InputError

MIN_SIDE = 5  # pixels; anything narrower is not an image
MAX_STAMP_SIDE = 12_000
MAX_STAMP_PIXELS = MAX_STAMP_SIDE**2  # in all of its bands
MAX_PICTURE_SIDE = 4_096  # a JPEG or PNG image takes some 40 bytes a pixel while its stretch is undone
MAX_IMAGE_SIDE = 100_000
MAX_STACK_LENGTH = 1_000_000  # along any axis of a cube
MAX_BLOCK_PIXELS = MAX_STAMP_PIXELS  # a compressed block is decoded whole
MAX_BLOCK_BYTES = 511 * 2**20  # in Rice or PLIO; a position in a block's codes counts bits, and has 32 of them
MAX_RICE_BLOCKSIZE = 2**16  # pixels; the standard allows 16 or 32
MAX_BLOCK_TABLE_BYTES = 2**28  # the list of those blocks, which is 8 million or more
MAX_UNPACKED_BYTES = 8 * 2**30  # a .gz or .bz2 file, which has to be unpacked in memory
#: Beyond this, such a file may unpack to only so many times its length. Sky noise packs to over a half, and an
#: image that is nearly all blank to a fiftieth.
MAX_TIGHTLY_PACKED_BYTES, MAX_PACKING_RATIO = 3 * 2**29, 200
MAX_PSF_SIDE = 2_048
MAX_RADIUS = 3_000  # pixels
ANGLES_ARCSEC = (0.0001, 1000)  #: of a pixel, a PSF or a radius that the user gives
MAGNITUDES = (-60, 70)  #: likewise; the zero point of an image in SI units is -56.1
MAX_HDUS = 50_000
MAX_FILE_CARDS = 4_000_000  # all of a file's headers are held in memory


def require_stamp_size(source: object, shape: tuple[int, ...], bands: int = 1) -> None:
    """Refuse a stamp that is too large to hold in memory."""
    if max(shape) > MAX_STAMP_SIDE:
        raise InputError(source, f"is {max(shape)} pixels across, and the limit for a stamp is {MAX_STAMP_SIDE}")
    if bands > 1 and (pixels := bands * math.prod(shape)) > MAX_STAMP_PIXELS:
        cause = f"has {pixels:,} pixels in its {bands} bands, and the limit for a stamp is {MAX_STAMP_PIXELS:,}"
        raise InputError(source, f"{cause}; use fewer --bands, or --catalog")


def require_image_size(source: object, shape: tuple[int, ...]) -> None:
    """Refuse an image or a cube that is too long on one of its axes."""
    if len(shape) < 2:
        return
    if (side := max(shape[-2:])) > MAX_IMAGE_SIDE:
        raise InputError(source, f"is {side} pixels across, and the limit is {MAX_IMAGE_SIDE}")
    if max(shape) > MAX_STACK_LENGTH:
        raise InputError(source, f"is shaped {shape}, and the limit for a stack is {MAX_STACK_LENGTH:,} galaxies")


def _require_packed_within(source: object, how: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(source, f"is compressed {how.format(size)}, and the limit is {limit:,}; unpack it first")


def require_block_size(source: object, pixels: int) -> None:
    """Refuse a tile-compressed image whose blocks have too many pixels."""
    _require_packed_within(source, "in blocks of {:,} pixels", pixels, MAX_BLOCK_PIXELS)


def require_block_table_size(source: object, size: int) -> None:
    """Refuse a tile-compressed image of whose table too many bytes would have to be read at once."""
    _require_packed_within(source, "with a table of {:,} bytes", size, MAX_BLOCK_TABLE_BYTES)


def require_decodable_size(source: object, block_bytes: int, blocksize: int, block_pixels: int) -> None:
    """Refuse an image in Rice or PLIO whose longest block, or whose BLOCKSIZE, is too much for our decoders."""
    _require_packed_within(source, "in blocks of {:,} bytes", block_bytes, MAX_BLOCK_BYTES)
    if block_pixels > MAX_RICE_BLOCKSIZE:  # no more of a BLOCKSIZE counts than a block has pixels
        _require_packed_within(source, "with a BLOCKSIZE of {:,}", blocksize, MAX_RICE_BLOCKSIZE)


def require_unpacked_size(source: object, size: int, packed_size: float) -> None:
    """Refuse a .gz or .bz2 file that unpacks to this many bytes, which are over `MAX_TIGHTLY_PACKED_BYTES`."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(source, f"unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit; unpack it first")
    if size > MAX_PACKING_RATIO * packed_size:
        limit = (
            f"{MAX_TIGHTLY_PACKED_BYTES / 2**30} GB, the limit for one that is packed over {MAX_PACKING_RATIO} times"
        )
        raise InputError(source, f"is cut short, or unpacks to over {limit}; unpack it first")


def require_header_count(source: object, hdus: int, cards: int) -> None:
    """Refuse a file with too many HDUs, or too many cards in all."""
    if hdus > MAX_HDUS or cards > MAX_FILE_CARDS:
        limit = f"{MAX_HDUS:,} HDUs" if hdus > MAX_HDUS else f"{MAX_FILE_CARDS:,} header cards"
        raise InputError(source, f"has over {limit}, the limit; split it into several files")
