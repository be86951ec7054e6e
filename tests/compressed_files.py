"""Tile-compressed files of every layout that our decoders read."""

from unittest.mock import patch

import numpy as np
from astropy.io import fits
from astropy.io.fits.hdu.compressed import _tiled_compression

from faintmorph.images.compressed import DecodedImage, open_compressed
from faintmorph.images.headers import read_headers
from faintmorph.images.open_file import OpenFile


def write_compressed(path, data, block=32, **options):
    """Astropy has no option for Rice's block size, though its codec takes any."""
    settings = _tiled_compression._header_to_settings

    def with_block(header):
        return settings(header) | ({"blocksize": block} if "blocksize" in settings(header) else {})

    with patch.object(_tiled_compression, "_header_to_settings", with_block):
        fits.CompImageHDU(data, **options).writeto(path, overwrite=True)
    card = b"ZVAL1   = %20d"
    path.write_bytes(path.read_bytes().replace(card % 32, card % block))
    return path


def decoded(path, leading=()):
    """The file's image, or one plane of its cube, as our decoders open it."""
    hdu = read_headers(path)[1]
    image = open_compressed(OpenFile(str(path)), hdu, leading, opener=None)
    assert isinstance(image, DecodedImage)
    return image


def random_bounds(random, shape, count):
    """Regions of any size, in no order. Some are empty."""
    sides = [np.sort(random.integers(0, side + 1, (count, 2))) for side in shape]
    return np.column_stack(sides)


def flat_regions(image, bounds):
    """What `read_regions` should give, but in the image's own type."""
    return np.concatenate([image[top:bottom, left:right].ravel() for top, bottom, left, right in bounds])


def _integers(random, shape, dtype):
    """Noise of any strength, with flat stretches, spikes and stretches that use every bit."""
    limits = np.iinfo(dtype)
    data = random.normal(0, 2 ** random.uniform(0, limits.bits - 3), shape).astype(np.int64).astype(dtype)
    wild = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    kind = random.integers(0, 12, data.size // 70 + 1).repeat(70)[: data.size].reshape(shape)
    return np.where((kind == 0) | (random.random(shape) < 0.002), wild, np.where(kind == 1, data.flat[0], data))


def _floats(random, shape, dtype):
    """Noise with stars, zeros and NaN, and flat rows, which cannot be quantised."""
    data = random.normal(random.choice([0, 1000]), 3, shape).astype(dtype)
    for value in (0, np.nan, 1e4):
        data[random.random(shape) < random.choice([0, 0.003])] = value
    data[..., : random.integers(shape[-2]) // 2, :] = 7
    return data


def random_image(path, random):
    """Write an image or a cube with a random type, coding and tiling."""
    shape = (*random.integers(1, 4, random.choice([0, 0, 0, 1, 2])), random.integers(5, 50), random.integers(5, 700))
    tile_shape = [
        int(random.integers(min(side, 5), side + 1) if side > 4 else random.integers(1, side + 1)) for side in shape
    ]
    options = {"tile_shape": tile_shape if random.random() < 0.5 else None}
    kind = random.choice(["u1", "i2", "u2", "i4", "f4", "f4", "f8", "mask"])
    if kind == "mask":
        levels = random.choice([0, 0, 1, 2, 5000, 2**24 - 1], np.prod(shape))
        data = levels.repeat(random.integers(1, random.choice([3, 200]), len(levels)))[: len(levels)]
        return write_compressed(path, data.reshape(shape).astype("i4"), compression_type="PLIO_1", **options)
    if kind.startswith("f"):
        options |= {"quantize_method": int(random.choice([-1, 1, 2])), "dither_seed": int(random.choice([1, 9995]))}
    data = (_floats if kind.startswith("f") else _integers)(random, shape, kind)
    return write_compressed(path, data, int(random.choice([32, 32, 32, 16, 7, 50])), **options)
