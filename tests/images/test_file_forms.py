"""Image files as people have them. Each must give the answers of the same pixels in plain files."""

import bz2
import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import BANDS, CARDS, ROW, same_answers, write, write_bands
from PIL import Image

import faintmorph
from faintmorph import InputError, Status


def _packed(folder, module, ending):
    write_bands(folder)
    for file in list(folder.iterdir()):
        file.with_name(file.name + ending).write_bytes(module.compress(file.read_bytes()))
        file.unlink()


def _extensions(folder):
    hdus = [fits.ImageHDU(BANDS[band], fits.Header(list(CARDS.items())), band.upper()) for band in "irg"]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(folder / "gal.fits")


def _with_clutter(folder):
    write_bands(folder)
    write(folder / "gal_r.weight.fits", np.ones((101, 101)))
    write(folder / "gal_J.fits", np.ones((101, 101)), FILTER="J", **CARDS).rename(folder / "gal_z.fits")
    Image.new("RGB", (9, 9)).save(folder / "gal.png")
    Table(ROW).write(folder / "sources.fits")
    (folder / "._gal_r.fits").write_bytes(b"junk")


def _invalid_cards(folder):
    write_bands(folder, OBSERVER="x" * 8, SEEING=1.0)
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes().replace(b"'xxxxxxxx'", b"un'quoted ").replace(b"SEEING  =", b"MAGZERO ="))


FORMS = {
    "cube": lambda folder: write(folder / "gal.fits", np.stack([BANDS[band] for band in "igr"]), BANDS="igr", **CARDS),
    "gzip": lambda folder: _packed(folder, gzip, ".gz"),
    "gzip after .fz": lambda folder: _packed(folder, gzip, ".fz.gz"),
    "bzip2": lambda folder: _packed(folder, bz2, ".bz2"),
    "extensions": _extensions,
    "folder a band": lambda folder: write_bands(folder, "{}/gal.fits"),
    "stale band card": lambda folder: write_bands(folder, BAND="i"),
    "BANDS card on planes": lambda folder: write_bands(folder, BANDS="gri"),
    "clutter": _with_clutter,
    "invalid cards": _invalid_cards,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", [{"stamps": True}, {"catalog": ROW}], ids=["stamps", "catalog"])
def test_every_form_gives_the_clean_answer(tmp_path, form, mode):
    write_bands(tmp_path / "clean")
    (tmp_path / "other").mkdir()
    FORMS[form](tmp_path / "other")
    clean = faintmorph.classify(tmp_path / "clean", **mode)
    assert (len(clean), clean["STATUS"][0]) == (1, Status.PSF_ASSUMED)
    other = faintmorph.classify(tmp_path / "other", **mode)
    same_answers(other, clean)
    if "stamps" in mode:
        assert other["MAG_AUTO_R"][0] == pytest.approx(30 - 2.5 * np.log10(2e5), abs=0.06)
        assert other["FLUX_RADIUS_R"][0] == pytest.approx(6.8, rel=0.05)


def test_bands_with_unrelated_names_are_joined_by_their_wcs(tmp_path):
    write_bands(tmp_path / "clean")
    for number, band in enumerate("igr"):
        write(tmp_path / "other" / f"exp{number}.fits", BANDS[band], FILTER=band, **CARDS)
    same_answers(
        faintmorph.classify(tmp_path / "other", catalog=ROW), faintmorph.classify(tmp_path / "clean", catalog=ROW)
    )


def test_integer_counts_on_a_pedestal(tmp_path):
    counts = np.round(BANDS["r"])
    write(tmp_path / "float.fits", counts + 0.5, **CARDS)
    write(tmp_path / "int.fits", (counts + 1100).astype(np.uint16), **CARDS)
    same_answers(*(faintmorph.classify(tmp_path / name, catalog=ROW) for name in ("int.fits", "float.fits")), atol=2e-3)


def test_a_picture_is_never_taken_for_flux(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg")
    with pytest.raises(InputError, match=r"a\.jpg.*--stretch"):
        faintmorph.classify(tmp_path, stamps=True)


@pytest.mark.parametrize(
    ("name", "side", "message"), [("a.fits", 200_000, "limit is 100000"), ("a.fits.gz", 90_000, "unpacks to over 8 GB")]
)
def test_limits_are_refused_from_the_header_alone(tmp_path, name, side, message):
    header = (
        fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": side, "NAXIS2": side}).tostring().encode()
    )
    (tmp_path / name).write_bytes(gzip.compress(header) if name.endswith(".gz") else header)
    with pytest.raises(InputError, match=message):
        faintmorph.classify(tmp_path / name, stamps=True)


def test_a_stamp_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit for a stamp"):
        faintmorph.classify(write(tmp_path / "a.fits", np.ones((8, 12_001), np.uint8)), stamps=True)
