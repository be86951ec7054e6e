"""The table of filters, and which bands a run uses."""

import numpy as np
import pytest
from helpers import CARDS, ROW, same_answers, tan, write, write_bands
from layouts import GALAXY

import faintmorph
from faintmorph import InputError, SettingError, Status
from faintmorph.images.filters import band_name, default_bands, wavelength
from faintmorph.inference.status import FATAL


@pytest.mark.parametrize(
    ("text", "band"),
    [
        *(("SDSSg", "g"), ("DECAM_i", "i"), ("r_SDSS", "r"), ("OCAM_g_SDSS", "g"), ("Bessell V", "V"), ("Rc", "r")),
        *(("f606w", "F606W"), ("CLEAR1L", ""), ("CLEAR-F090W", "F090W"), ("NIR-H", "H"), ("NIR_Y", "NIR_Y")),
        *(("vis", "VIS"), ("w1", "W1"), ("IRAC ch2", "IRAC2"), ("KS", "Ks"), ("H-alpha", "Ha")),
    ],
)
def test_a_filter_has_one_name(text, band):
    assert band_name(text) == band


def test_hst_counts_in_nanometres_and_jwst_in_tens():
    expected = {"F435W": 435, "F444W": 4440, "F275W": 275, "F277W": 2770, "F160W": 1600, "F850LP": 850}
    expected |= {"F090W": 900, "F1800W": 18_000, "F150LP": 150, "J0660": 660, "OIII": None}
    assert {band: wavelength(band) for band in expected} == expected


@pytest.mark.parametrize(
    ("present", "used"),
    [
        ("z i r g W1", "g r i"),
        ("F814W F160W F435W F275W", "F435W F814W"),
        ("g r i VIS J", "VIS"),
        ("H Ks J W1", "J H"),
        ("F444W F200W F115W", "F115W F200W"),
        ("OIII J", "OIII"),
        ("NUV W1 Ks", ""),
    ],
)
def test_default_bands(present, used):
    assert default_bands(present.split()) == used.split()


@pytest.mark.parametrize(
    "mode", [{"stamps": True}, {"catalog": ROW}, {"detect": True}], ids=lambda mode: next(iter(mode))
)
def test_near_infrared_is_used_if_named_or_alone_and_sets_a_bit(tmp_path, mode):
    alone = write(tmp_path / "gal_H.fits", GALAXY, **CARDS)
    write(tmp_path / "gal_r.fits", GALAXY, **CARDS)
    results = [
        faintmorph.classify(path, bands=bands, **mode)
        for path, bands in ((tmp_path, None), (tmp_path, "H"), (alone, None))
    ]
    assert [bool(each["STATUS"][0] & Status.NEAR_INFRARED) for each in results] == [False, True, True]
    assert not Status.NEAR_INFRARED & FATAL


@pytest.mark.parametrize("band", ["F444W", "F1800W", "IRAC1", "Ks", "NUV"])
def test_other_wavelengths_are_refused(tmp_path, band):
    path = write(tmp_path / "a.fits", GALAXY, FILTER=band)
    with pytest.raises(InputError, match=f"no optical or near-infrared band, only {band}"):
        faintmorph.classify(path, stamps=True)
    with pytest.raises(SettingError, match=band):
        faintmorph.classify(path, stamps=True, bands=band)


@pytest.mark.parametrize(
    ("name", "cards"),
    [
        ("wide", {"TELESCOP": "WISE", "BAND": 1}),
        ("wide", {"TELESCOP": "GALEX", "BAND": 1}),
        ("AIS_1-nd-int", {}),
        ("wide_W1", {}),
        ("wide", {"FILTER": "J"}),
        ("wide", {}),
    ],
)
def test_a_wider_image_in_a_lesser_band_takes_no_galaxy(tmp_path, name, cards):
    write_bands(tmp_path)
    write(tmp_path / f"{name}.fits", GALAXY, **tan(GALAXY.shape, scale=1.4), **cards)
    assert faintmorph.classify(tmp_path, catalog=ROW)["TILE"].tolist() == ["gal"]


def test_acs_names_its_filter_in_either_wheel(tmp_path):
    write(tmp_path / "in" / "a.fits", GALAXY, FILTER1="CLEAR1L", FILTER2="F814W", **CARDS)
    write(tmp_path / "in" / "b.fits", GALAXY[::-1], FILTER1="F606W", FILTER2="CLEAR2L", **CARDS)
    plain = faintmorph.classify(write(tmp_path / "plain.fits", GALAXY, **CARDS), catalog=ROW)
    same_answers(faintmorph.classify(tmp_path / "in", catalog=ROW, bands="F814W"), plain)
    assert "F606W,F814W" in faintmorph.classify(tmp_path / "in", catalog=ROW).meta["OPTIONS"]


def test_a_stamp_that_lacks_a_band_of_the_others_is_marked(tmp_path):
    for name, bands in {"a": "gri", "b": "gi", "c": "griz", "d": ["F814W"]}.items():
        for band in bands:
            write(tmp_path / f"{name}1_{band}.fits", GALAXY)
    status = np.array(faintmorph.classify(tmp_path, stamps=True)["STATUS"])
    assert (status & Status.MISSING_BAND > 0).tolist() == [False, True, False, False]
