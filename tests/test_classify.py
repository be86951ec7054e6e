"""The catalogue, its flags and statuses, and the shipped model on mock galaxies."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import balanced_accuracy, run, same_answers, sersic, tan, write
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import InputError, SettingError, Status
from faintmorph.catalogs.formats import read_table
from faintmorph.inference import flags
from faintmorph.inference.priors import reweight
from faintmorph.redshifting.des_galaxies import counts

COLUMNS = (
    "COADD_OBJECT_ID RA DEC MAG_AUTO_R FLUX_RADIUS_R P1_LTG P2_LTG P3_LTG P4_LTG P5_LTG MP_LTG P1_EdgeOn P2_EdgeOn "
    "P3_EdgeOn P4_EdgeOn P5_EdgeOn MP_EdgeOn FLAG_LTG FLAG_EdgeOn SNR TILE STATUS"
)


@pytest.mark.parametrize(
    ("members", "threshold", "ltg", "edge_on"),
    [
        ([0.1, 0.2, 0.2, 0.2, 0.29], 0.5, 4, 0),
        ([0.1, 0.2, 0.25, 0.26, 0.29], 0.2, 4, 0),
        ([0.2, 0.3, 0.3, 0.4, 0.45], 0.5, 2, 0),
        ([0.1, 0.3, 0.4, 0.6, 0.9], 0.5, 0, 0),
        ([0.1, 0.3, 0.45, 0.6, 0.9], 0.4, 1, 1),
        ([0.5, 0.6, 0.6, 0.7, 0.75], 0.5, 3, 2),
        ([0.71, 0.72, 0.73, 0.9, 1.0], 0.8, 5, 3),
    ],
)
def test_flags(members, threshold, ltg, edge_on):
    median, positive, level = flags.grade(np.array([members[::-1]] * 2), threshold)
    trusted = np.array([True, False])
    assert median[0] == members[2]
    assert flags.ltg_flags(positive, level, trusted).tolist() == [ltg, -1]
    assert flags.edge_on_flags(positive, level, trusted).tolist() == [edge_on, -1]


@given(p=st.floats(0.001, 0.999), share=st.floats(0.01, 0.99))
def test_reweighting_is_bayes_rule(p, share):
    moved = reweight(np.array([p]), share)[0]
    assert moved / (1 - moved) == pytest.approx(p / (1 - p) * (1 - share) / share)


def test_the_command_writes_table_6(survey, truth, classified, tmp_path):
    done = run("classify", survey / "tiles", "--catalog", survey / "catalog.fits", "-o", tmp_path / "out.fits")
    assert done.returncode == 0, done.stderr
    assert "210 rows" in done.stdout
    assert [file.name for file in tmp_path.iterdir()] == ["out.fits"]
    table = Table.read(tmp_path / "out.fits")
    assert table.colnames == COLUMNS.split()
    assert table["COADD_OBJECT_ID"].tolist() == truth["COADD_OBJECT_ID"].tolist()
    assert table["TILE"].tolist() == [name + "_r0001p01" for name in truth["TILENAME"]]
    assert all(column.description for column in table.itercols())
    assert (table["RA"].unit, table["FLUX_RADIUS_R"].unit, table.meta["THR_LTG"], table.meta["COMPLETE"]) == (
        "deg",
        "pix",
        0.5,
        True,
    )
    assert "equally common" in table.meta["PRIOR"]
    same_answers(table, classified)
    with fits.open(tmp_path / "out.fits") as hdus:
        hdus.verify("exception")
        keys = [key for key in hdus[1].header if key != "COMMENT"]
        assert len(set(keys)) == len(keys)


def test_accuracy_on_mock_tiles(classified, truth):
    clean = sum(truth[f"IMAFLAGS_ISO_{band}"] for band in "GRI") == 0
    assert balanced_accuracy(classified["FLAG_LTG"][clean], truth["TRUE_LTG"][clean]) > 0.85
    assert balanced_accuracy(classified["FLAG_EdgeOn"][clean], truth["TRUE_EDGE_ON"][clean], "edge_on") > 0.85


@pytest.mark.parametrize("magnitude", [16, 21])
@pytest.mark.parametrize(("n", "late"), [(4, 0), (1, 1)])
def test_plain_sersic_profiles(n, late, magnitude):
    radius = 4 if magnitude == 21 else 12
    stamps = [
        sersic(n, radius, 0.55 + seed / 45, side=16 * radius, flux=counts(magnitude), noise=2.3, seed=seed)
        for seed in range(20)
    ]
    called = faintmorph.classify(stamps)["FLAG_LTG"]
    assert np.mean((called >= 0) & (called % 2 == late)) >= 0.9


def test_a_giant_is_classified():
    from scipy.ndimage import zoom

    giant = zoom(sersic(4, 14, side=161, flux=5e6), 15, order=1)
    result = faintmorph.classify(giant + np.random.default_rng(0).normal(0, 3, giant.shape))
    assert (result["FLAG_LTG"][0], result["FLUX_RADIUS_R"][0] > 150) == (4, True)


def test_stars_get_no_class(survey):
    stars = Table.read(survey / "stars.fits")
    assert np.mean(faintmorph.classify(survey / "tiles", catalog=stars)["FLAG_LTG"] == -1) > 0.9


def test_each_bad_galaxy_keeps_its_row(tmp_path):
    image = np.hstack(
        [sersic(), sersic(flux=0), sersic(), sersic(None, flux=1e5), sersic(flux=300, radius=2), sersic()]
    )
    mask, weight = np.zeros(image.shape, np.int32), np.ones(image.shape, np.float32)
    mask[42:59, 244:261] = 1
    weight[30:70, 535:575] = 0
    header = fits.Header(list(tan(image.shape).items()))
    header["TILENAME"] = "DES1000+0200"
    layers = [fits.CompImageHDU(data, header, name) for data, name in ((image, "SCI"), (mask, "MSK"), (weight, "WGT"))]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "t_r.fits.fz")
    at = [150 - (50 + 101 * n - 302.5) * 0.263 / 3600 / np.cos(np.radians(2)) for n in range(6)]
    cases = [
        (at[0], 6.5, 0),
        (at[1], 4.0, Status.BLANK_SKY),
        (at[2], 6.5, Status.CENTRE_MASKED),
        (at[3], 2.9, Status.NOT_A_GALAXY),
        (at[4], 3.0, Status.OUT_OF_RANGE | Status.BLANK_SKY),
        (at[5], 6.5, Status.CENTRE_MASKED),
        (330.0, 6.5, Status.OFF_IMAGE),
        (np.nan, 6.5, Status.BAD_POSITION),
        *((at[0], radius, Status.BAD_RADIUS) for radius in (np.nan, -1.0, 0.0, 1e9, np.inf)),
        (at[0], 60.0, Status.BAD_RADIUS | Status.BLANK_SKY),
    ]
    ra, radius, expected = zip(*cases, strict=True)
    result = faintmorph.classify(
        tmp_path, catalog={"ra": ra, "dec": [2.0] * len(ra), "FLUX_RADIUS": radius, "mag": [20.0] * len(ra)}
    )
    assert (result["STATUS"][0], result["FLAG_LTG"][0]) == (0, 5)
    for row, wanted in zip(result[1:], expected[1:], strict=True):
        assert row["STATUS"] & wanted, wanted
        assert row["FLAG_LTG"] == row["FLAG_EdgeOn"] == -1
    assert np.isnan(result["MP_LTG"][[1, 2, 6, 7, 8]]).all()


def test_results_do_not_depend_on_order_company_or_hints(survey, truth, classified):
    some = np.random.default_rng(0).permutation(len(truth))[:9]
    truth["TILENAME"] = truth["TILENAME"][::-1]
    same_answers(faintmorph.classify(survey / "tiles", catalog=truth[some].to_pandas()), classified[some])


def test_positions_alone_are_enough(survey, truth):
    result = faintmorph.classify(survey / "tiles", catalog=truth["RA", "DEC", "KIND"], keep="all")
    assert result["KIND"].tolist() == truth["KIND"].tolist()
    assert np.nanmedian(np.abs(result["FLUX_RADIUS_R"] / truth["FLUX_RADIUS_R"] - 1)) < 0.12
    assert np.nanmedian(np.abs(result["MAG_AUTO_R"] - truth["MAG_AUTO_R"])) < 0.2
    assert balanced_accuracy(result["FLAG_LTG"], truth["TRUE_LTG"]) > 0.82


def test_etg_share_moves_probabilities_before_flags(survey, classified):
    moved = faintmorph.classify(survey / "tiles", catalog=survey / "catalog.fits", etg_share=0.12)
    np.testing.assert_allclose(moved["MP_LTG"], reweight(np.array(classified["MP_LTG"]), 0.12), atol=1e-6)
    assert np.sum(moved["FLAG_LTG"] == 4) < np.sum(classified["FLAG_LTG"] == 4)
    np.testing.assert_array_equal(moved["MP_EdgeOn"], classified["MP_EdgeOn"])


def test_detection_finds_the_galaxies_and_sets_stars_aside(survey, truth):
    found = faintmorph.classify(survey / "tiles", detect=True)
    galaxies, stars = (faintmorph.match(table, found, radius_arcsec=1) for table in (truth, survey / "stars.fits"))
    assert len(galaxies) > 0.92 * len(truth)
    assert np.mean(galaxies["FLAG_LTG"] >= 0) > 0.9
    assert balanced_accuracy(galaxies["FLAG_LTG"], galaxies["TRUE_LTG"]) > 0.8
    assert np.mean(stars["FLAG_LTG"] == -1) > 0.97
    assert len(faintmorph.match(found, found, radius_arcsec=0.3)) == len(found)


def test_arrays_are_classified_quietly_and_left_alone(capsys):
    stamps = np.stack([[sersic(n, seed=seed) for seed in range(3)] for n in (4, 1)]).astype(">f8")
    stamps[0, 0, 3, 3] = np.nan
    kept = stamps.copy()
    assert faintmorph.classify(stamps)["FLAG_LTG"].tolist() == [4, 5]
    assert faintmorph.classify(stamps[1], bands="gri")["FLAG_LTG"].tolist() == [5]
    np.testing.assert_array_equal(stamps, kept)
    assert capsys.readouterr() == ("", "")
    with pytest.raises(InputError, match="shaped"):
        faintmorph.classify(stamps.transpose(0, 2, 3, 1))


def test_one_unreadable_stamp_among_many(tmp_path):
    write(tmp_path / "in" / "a.fits", sersic(), MAGZERO=30.0, **tan((101, 101)))
    (tmp_path / "in" / "b.fits").write_bytes((tmp_path / "in" / "a.fits").read_bytes()[:5000])
    done = run("classify", tmp_path / "in", "--stamps", "-o", tmp_path / "out.csv")
    assert (done.returncode, "b.fits: is cut short" in done.stdout) == (0, True)
    good, bad = read_table(tmp_path / "out.csv")
    assert (good["FILE"][-6:], good["FLAG_LTG"], good["RA"], good["MAG_AUTO_R"]) == (
        "a.fits",
        5,
        pytest.approx(150, abs=1e-4),
        pytest.approx(16.75, abs=0.06),
    )
    assert (bad["STATUS"], bad["FLAG_LTG"]) == (Status.UNREADABLE, -1)


def test_an_empty_catalogue_gives_an_empty_one(survey, truth, tmp_path):
    faintmorph.classify(survey / "tiles", tmp_path / "out.fits", catalog=truth[:0])
    assert (len(Table.read(tmp_path / "out.fits")), Table.read(tmp_path / "out.fits").colnames) == (0, COLUMNS.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere --catalog {catalog} -o {out}/o.fits", "nowhere: no such file"),
        ("{tiles} --catalog {out}/old.fits -o {out}/o.fits", "old.fits: has no"),
        ("{tiles} --catalog {catalog} -o {out}/old.fits", "old.fits: already exists"),
        ("{tiles} --catalog {catalog} -o {out}/o.xlsx", "o.xlsx: has an ending"),
        ("{tiles} --catalog {catalog} --bands grz -o {out}/o.fits", "has no band z"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(survey, tmp_path, arguments, message):
    (tmp_path / "old.fits").write_text("precious\n")
    done = run(
        "classify", *arguments.format(tiles=survey / "tiles", catalog=survey / "catalog.fits", out=tmp_path).split()
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old.fits", "precious\n")]


@pytest.mark.parametrize(
    "options",
    [{}, {"stamps": True, "detect": True}, {"stamps": True, "etg_share": 1}, {"stamps": True, "shard": "3/2"}],
)
def test_bad_settings(survey, options):
    with pytest.raises(SettingError):
        faintmorph.classify(survey / "tiles", **options)
