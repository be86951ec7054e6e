"""A very small DES tile with three galaxies, in the forms that people have it in."""

import numpy as np
from astropy.io import fits
from helpers import sersic, tan

SHAPE = (61, 183)
NAME = "DES1000+0200"
_GALAXIES = np.hstack([sersic(n, 4, side=61, flux=4e4, noise=0) for n in (1, 4, 2)])


def catalogue(dec=2.0):
    step = 61 * 0.263 / 3600 / np.cos(np.radians(dec))
    return {"id": [1, 2, 3], "ra": [150 + step, 150, 150 - step], "dec": [dec] * 3, "r50_arcsec": [1.3] * 3}


def write_tile(folder, *, compression="RICE_1", checksum=True, name=NAME, dec=2.0):
    """Write the g, r and i files, and return their paths. With no `compression`, SCI is the primary HDU."""
    folder.mkdir(parents=True, exist_ok=True)
    random, paths = np.random.default_rng(5), []
    for band in "gri":
        header = fits.Header([*tan(SHAPE, dec=dec).items(), ("TILENAME", name), ("BAND", band), ("MAGZERO", 30.0)])
        science = (_GALAXIES + random.normal(0, 3, SHAPE)).astype("f4")
        mask, weight = np.zeros(SHAPE, "i4"), random.normal(0.1, 0.001, SHAPE).astype("f4")
        mask[5:8, 20:26] = 1
        if compression:
            options = {"compression_type": compression, "quantize_method": 2, "dither_seed": 7}
            hdus = [
                fits.PrimaryHDU(),
                fits.CompImageHDU(science, header, "SCI", **options),
                fits.CompImageHDU(mask, header, "MSK", compression_type="PLIO_1"),
                fits.CompImageHDU(weight, header, "WGT", **options),
            ]
        else:
            hdus = [
                fits.PrimaryHDU(science, header),
                fits.ImageHDU(mask, header, "MSK"),
                fits.ImageHDU(weight, header, "WGT"),
            ]
            hdus[0].name = "SCI"
        paths.append(folder / f"{name}_r1p01_{band}.fits{'.fz' if compression else ''}")
        fits.HDUList(hdus).writeto(paths[-1], checksum=checksum)
    return paths


def change(path, at, new):
    """Write these bytes over the file's, or flip the bits of one byte that a number has set."""
    content = bytearray(path.read_bytes())
    new = bytes([content[at] ^ new]) if isinstance(new, int) else new[: len(content) - at]
    content[at : at + len(new)] = new
    path.write_bytes(content)


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


def zero_from(path, start):
    change(path, start, bytes(path.stat().st_size))


def header_starts(hdus):
    """Where each HDU starts, and where the last one ends."""
    return [0, *(hdu.offset + hdu.data_bytes + -hdu.data_bytes % 2880 for hdu in hdus)]
