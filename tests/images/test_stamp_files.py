"""Stamps that are written from a template, against astropy's own files."""

import numpy as np
import pytest
from astropy.io import fits
from helpers import tan

from faintmorph.images.binning import Box
from faintmorph.images.stamp_files import StampTemplate, stamp_header


def hdus_of(boxes):
    images = []
    for pixels, left, bottom in boxes:
        wcs = tan((500, 500))
        wcs |= {"CRPIX1": wcs["CRPIX1"] - left, "CRPIX2": wcs["CRPIX2"] - bottom}
        bands = "gri" if pixels.ndim == 3 else "r"
        images.append((pixels, stamp_header(pixels, bands, wcs=wcs, zero_point=30.0, survey="des", fwhm_arcsec=[1.1])))
    if len(images) == 1:
        return fits.HDUList([fits.PrimaryHDU(*images[0])])
    return fits.HDUList([fits.PrimaryHDU(), *(fits.ImageHDU(*image, "SCI") for image in images)])


@pytest.mark.parametrize("shapes", [[(3, 33, 35)], [(24, 30)], [(9, 9), (17, 17)]], ids=str)
def test_the_bytes_are_astropys(shapes, tmp_path):
    rng = np.random.default_rng(0)
    boxes = [Box(rng.standard_normal(shape, np.float32), -4 + at, 310) for at, shape in enumerate(shapes)]
    template = StampTemplate(hdus_of([Box(box.pixels[..., :1, :1], 0, 0) for box in boxes]))
    template.write(tmp_path / "ours.fits", boxes)
    hdus_of(boxes).writeto(tmp_path / "astropy.fits")
    assert (tmp_path / "ours.fits").read_bytes() == (tmp_path / "astropy.fits").read_bytes()
