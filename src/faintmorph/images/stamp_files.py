"""Writing a postage stamp as FITS, in the one form that every verb reads back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.catalogs.fits_extents import BLOCK_BYTES, CARD_BYTES
from faintmorph.images.binning import Box
from faintmorph.images.surveys import SURVEY_CARD, built_in

_MAX_SEEING_CARDS = 10  # a FITS keyword has eight characters, which leaves one digit after PSFFWHM


def stamp_header(
    pixels: np.ndarray,
    bands: Sequence[str],
    *,
    wcs: Mapping[str, Any] | None = None,
    zero_point: float | None = None,
    pixel_scale_arcsec: float | None = None,
    survey: str | None = None,
    fwhm_arcsec: Sequence[float | None] = (),
    moffat_beta: float | None = None,
) -> fits.Header:
    """The header of an image (y, x) or a cube (band, y, x). Whatever is not known, as a band named "", has no card."""
    header = fits.Header(list((wcs or {}).items()))
    if all(bands):
        header["BANDS"] = "".join(bands) if all(len(band) == 1 for band in bands) else ",".join(bands)
        if pixels.ndim == 2:
            header["BAND"] = bands[0]
        else:
            header.update({f"BAND{index}": band for index, band in enumerate(bands)})
    if zero_point is not None:
        header["MAGZERO"] = zero_point
    if pixel_scale_arcsec is not None:
        header["PIXSCALE"] = pixel_scale_arcsec
    for index, fwhm in enumerate(fwhm_arcsec[:_MAX_SEEING_CARDS]):
        if fwhm:
            header[f"PSFFWHM{index}"] = (fwhm, "[arcsec] seeing")
    if moffat_beta is not None:
        header["PSFBETA"] = moffat_beta
    name_survey(header, survey)
    return header


def name_survey(header: fits.Header, survey: str | None) -> None:
    """Record the profile by which a stamp is to be read back. Only a shipped one can be found again by its name."""
    if survey in built_in() and survey != "generic":
        header[SURVEY_CARD] = (survey, "faintmorph's survey profile")


class StampTemplate:
    """Writes many stamps that differ only in their pixels, their sides and their places on the image.

    The files are those that astropy would write, but it takes several times as long over a header as the pixels take
    to cut. `hdus` are float32 images of any size, with the WCS of the whole image, and perhaps an empty primary HDU.
    """

    def __init__(self, hdus: fits.HDUList) -> None:
        hdus.verify("exception")
        self._headers = [hdu.header for hdu in hdus]
        self._cards = [{card.keyword: card.image for card in header.cards} for header in self._headers]

    def _header_bytes(self, number: int, changes: Mapping[str, float]) -> bytes:
        cards = self._cards[number] | {key: fits.Card(key, value).image for key, value in changes.items()}
        text = "".join(cards.values()) + "END".ljust(CARD_BYTES)
        return (text + " " * (-len(text) % BLOCK_BYTES)).encode("ascii")

    def write(self, path: Path, boxes: Sequence[Box]) -> None:
        """Write a file with one box for each HDU that has an image."""
        empty = len(self._headers) - len(boxes)
        with path.open("wb") as file:
            file.writelines(self._header_bytes(number, {}) for number in range(empty))
            for number, (pixels, left, bottom) in enumerate(boxes, empty):
                header, (height, width) = self._headers[number], pixels.shape[-2:]
                origin = {"CRPIX1": header["CRPIX1"] - left, "CRPIX2": header["CRPIX2"] - bottom}
                file.write(self._header_bytes(number, {"NAXIS1": width, "NAXIS2": height, **origin}))
                data = np.ascontiguousarray(pixels, ">f4")
                file.writelines([data.data, bytes(-data.nbytes % BLOCK_BYTES)])
