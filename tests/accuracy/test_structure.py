"""The shipped model's structure, and its indifference to the seeing, on galaxies that GalSim draws."""

import numpy as np
import pytest
from astropy.table import Table
from helpers import sersic, tan, write
from PIL import Image

import faintmorph
from faintmorph import Status
from faintmorph.evaluation.metrics import roc_area
from faintmorph.inference import flags
from faintmorph.redshifting.des_galaxies import counts
from faintmorph.samples.population import population

SCALE = 0.263


def classify(stamps, fwhm=3.6):
    return faintmorph.classify(stamps, psf=(fwhm * SCALE, 3), pixel_scale_arcsec=SCALE, zero_point=30)


@pytest.mark.parametrize("fwhm", [1.8, 3.6, 6.0])
@pytest.mark.parametrize(("n", "q"), [(1, 0.3), (2, 0.5), (4, 0.7)])
def test_the_structure_is_that_before_seeing(n, q, fwhm):
    major = 1.2 * fwhm
    stamps = [sersic(n, major * q**0.5, q, flux=8e3 * fwhm, fwhm=fwhm, angle=25, seed=seed) for seed in range(6)]
    result = classify(stamps, fwhm)
    assert np.median(result["SERSIC_N"]) == pytest.approx(n, rel=0.2)
    assert np.median(result["SERSIC_RE"]) == pytest.approx(major * SCALE, rel=0.12)
    assert np.median(result["AXIS_RATIO"]) == pytest.approx(q, abs=0.05)
    assert np.median(result["POSITION_ANGLE"]) == pytest.approx(115, abs=3)
    for name in ("T_TYPE", "SERSIC_N", "SERSIC_RE", "AXIS_RATIO"):
        assert ((result[f"{name}_LO"] <= result[name]) & (result[name] <= result[f"{name}_HI"])).all()


@pytest.mark.parametrize(("turn", "mirror", "expected"), [(0, False, 115), (0, True, 65), (40, False, 155)])
def test_the_position_angle_is_east_of_north(turn, mirror, expected, tmp_path):
    file = write(tmp_path / "a.fits", sersic(q=0.4, angle=25), **tan((101, 101), angle=turn, mirror=mirror))
    assert faintmorph.classify(file, stamps=True)["POSITION_ANGLE"][0] == pytest.approx(expected, abs=2)


def test_a_size_is_in_pixels_where_there_is_no_scale():
    result = faintmorph.classify(sersic(1, 6, 1.0), psf=(3.6, 3))
    assert result["SERSIC_RE"].unit == result["SERSIC_RE_HI"].unit == "pix"
    assert result["SERSIC_RE"][0] == pytest.approx(6, rel=0.08)


def test_a_picture_gets_no_index_and_no_radius(tmp_path):
    pixels = sersic(1, 8, 0.4, noise=1) + 10
    Image.fromarray((pixels / pixels.max() * 65535).astype(np.uint16)).save(tmp_path / "a.png")
    (row,) = faintmorph.classify(tmp_path / "a.png", stamps=True, stretch="linear")
    assert np.isnan([row["SERSIC_N"], row["SERSIC_RE"], row["SERSIC_N_LO"]]).all()
    assert row["AXIS_RATIO"] == pytest.approx(0.4, abs=0.1)


def test_twice_the_seeing_moves_the_classes_of_small_galaxies_little():
    rng = np.random.default_rng(0)
    drawn = [population().draw(rng) for _ in range(80)]
    # GalSim tabulates each new index, which is slow.
    galaxies = [(np.clip(round(2 * each.index) / 2, 0.5, 6), rng.uniform(2, 4), each.axis_ratio) for each in drawn]
    means = []
    for fwhm in (2.7, 5.3):
        stamps = [
            sersic(*each, side=64, flux=counts(20), noise=2.2, fwhm=fwhm, seed=at) for at, each in enumerate(galaxies)
        ]
        # Worse seeing moves an answer towards its prior, so the mean holds only under the sample's own.
        result = faintmorph.reweight(classify(stamps, fwhm), etg_share=1 - population().late_fraction)
        assert flags.ROBUST_ETG not in result["FLAG_LTG"][[n == 1.5 for n, _, _ in galaxies]]
        means.append([result["MP_LTG"].mean(), result["MP_EdgeOn"].mean()])
    assert (np.abs(np.subtract(*means)) < [0.06, 0.02]).all()  # the type moves by 0.05, as the model card says


def test_a_star_that_is_wider_than_the_assumed_psf_gets_no_flag():
    stars = [sersic(None, fwhm=4.0, flux=flux, side=64) for flux in (3e3, 1e4, 1e5, 1e6)]
    assert set(faintmorph.classify(stars)["FLAG_LTG"]) == {flags.UNCLASSIFIED}


def test_a_smudge_at_r_24_gets_no_flag():
    stamps = [[sersic(4, 2, side=64, flux=counts(24), seed=3 * seed + band) for band in range(3)] for seed in range(20)]
    result = classify(np.array(stamps))
    assert set(result["FLAG_LTG"]) == set(result["FLAG_EdgeOn"]) == {flags.UNCLASSIFIED}
    assert np.isnan(result["SERSIC_N"]).all()
    assert np.mean(result["STATUS"] & Status.OUT_OF_RANGE != 0) > 0.5


def test_real_faint_galaxies(real):
    field, stamps = (Table.read(real / "faint" / name / "labels.csv") for name in ("kids", "hsc"))
    field = field[(field["MAG_AUTO_R"] > 19) & (field["MAG_AUTO_R"] < 22)]
    results = (
        faintmorph.classify(real / "faint" / "kids" / "images", catalog=field),
        faintmorph.classify([real / "faint" / "hsc" / file for file in stamps["file"]], stamps=True),
    )
    late = np.concatenate([labels["ltg"].filled(-1) for labels in (field, stamps)])
    flag, p_ltg = (np.concatenate([each[name] for each in results])[late >= 0] for name in ("FLAG_LTG", "MP_LTG"))
    late, classified = late[late >= 0], flag >= 0
    assert classified.mean() > 0.95
    assert roc_area(late[classified], p_ltg[classified]) > 0.9
    assert np.mean(flag[classified] % 2 == late[classified]) > 0.85
    assert late[flag == flags.ROBUST_LTG].mean() > 0.92
