import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy_healpix import HEALPix
from helpers import run
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import FaintmorphError, InputError
from faintmorph.catalogs.matching import unique_pairs


@pytest.fixture
def objects():
    """Rows 0 and 5 pass. Each other row fails one cut, right at its limit."""
    return Table(
        {
            "COADD_OBJECT_ID": 2**60 + np.arange(6),
            "RA": [10.0, 10, 10, 10, 10, 200],
            "DEC": [-30.0] * 6,
            "EXTENDED_CLASS_COADD": [2, 1, 3, 3, 3, 3],
            "MAG_AUTO_R": [21.49, 20, 21.5, 20, 20, 18],
            "FLUX_RADIUS_R": [2.81, 4, 4, 2.8, 4, 9],
            "IMAFLAGS_ISO_G": [0, 0, 0, 0, 1, 0],
            "IMAFLAGS_ISO_R": [0] * 6,
        }
    )


def rows(table):
    return (table["COADD_OBJECT_ID"] - 2**60).tolist()


def test_the_papers_cuts_over_mixed_files(tmp_path, objects):
    (tmp_path / "in").mkdir()
    for name in ("a.fits", "b.parquet", "c.csv"):
        objects.write(tmp_path / "in" / name)
    done = run("select", tmp_path / "in", "-o", tmp_path / "out.fits")
    assert rows(Table.read(tmp_path / "out.fits")) == [0, 5] * 3
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["18", "3", "3", "3", "3", "6"]


def test_dr1s_class_comes_from_the_spread_model(objects):
    del objects["EXTENDED_CLASS_COADD"]
    objects = objects[[0] * 4]
    objects["SPREAD_MODEL_I"], objects["SPREADERR_MODEL_I"] = [0.0, 0.001, 0.003, 0.02], [0.001, 0.0015, 0.001, 0.001]
    assert faintmorph.select(objects)["SPREAD_MODEL_I"].tolist() == [0.003, 0.02]


def test_a_hats_collection_without_its_margins(tmp_path, objects):
    for name, kind in (("main", "object"), ("margin", "margin")):
        leaf = tmp_path / name / "dataset" / "Norder=0" / "Dir=0"
        leaf.mkdir(parents=True)
        objects.write(leaf / "Npix=4.parquet")
        (tmp_path / name / "properties").write_text(f"dataproduct_type={kind}")
        (tmp_path / name / "partition_info.csv").write_text("Norder,Npix\n0,4\n")
    assert rows(faintmorph.select(tmp_path)) == [0, 5]


@pytest.mark.parametrize("order", ["ring", "nested"])
@pytest.mark.parametrize("listed", [False, True])
def test_sky_masks(tmp_path, objects, order, listed):
    pixel = HEALPix(16, order).lonlat_to_healpix(200 * units.deg, -30 * units.deg)
    whole = np.where(np.arange(3072) == pixel, 1, -1.6375e30).reshape(3, 1024)
    columns = {"PIXEL": [pixel, 3], "SIGNAL": [1, 0]} if listed else {"T": whole}
    Table(columns, meta={"ORDERING": order.upper(), "NSIDE": 16}).write(tmp_path / "map.fits")
    assert rows(faintmorph.select(objects, mask=tmp_path / "map.fits")) == [5]
    assert rows(faintmorph.select(objects, veto=tmp_path / "map.fits")) == [0]


def test_where_sees_only_the_table(tmp_path, objects):
    assert rows(faintmorph.select(objects, where="mag_auto_r < 19 OR ra < 0")) == [5]
    assert len(faintmorph.select(objects, where="RA < 0", paper_cuts=False)) == 0
    (tmp_path / "other.csv").write_text("a\n1\n")
    for bad in ("nonsense > 1", "RA + 1", f"RA > (SELECT a FROM read_csv('{tmp_path}/other.csv'))"):
        with pytest.raises(FaintmorphError, match="--where"):
            faintmorph.select(objects, where=bad)


def test_a_missing_column_is_never_a_skipped_cut(objects):
    del objects["FLUX_RADIUS_R"]
    with pytest.raises(InputError, match="FLUX_RADIUS_R"):
        faintmorph.select(objects)


@given(
    centre=st.sampled_from([(0, 0), (0, 90), (123, -90), (359.9999, -60)]),
    sizes=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    seed=st.integers(0, 99),
)
def test_pairs_equal_brute_force_across_ra_zero_and_the_poles(centre, sizes, seed):
    rng = np.random.default_rng(seed)
    one, other = (
        SkyCoord(*centre, unit="deg").directional_offset_by(
            rng.uniform(0, 360, n) * units.deg, rng.uniform(0, 15, n) * units.arcsec
        )
        for n in sizes
    )
    apart = one[:, None].separation(other[None]).arcsec
    close = apart < 2
    expected = np.argwhere(close & (close.sum(0) == 1) & (close.sum(1) == 1)[:, None])
    pairs = unique_pairs((one.ra.deg, one.dec.deg), (other.ra.deg, other.dec.deg), 2)
    assert np.column_stack([pairs.first, pairs.second]).tolist() == expected.tolist()
    assert pairs.ambiguous == close.any(axis=1).sum() - len(expected)
    np.testing.assert_allclose(pairs.separation_arcsec, apart[pairs.first, pairs.second], atol=1e-6)


def test_match_with_the_papers_options(tmp_path):
    Table({"id": [1, 2, 3, 4], "RA": [359.9999, 20, 30, np.nan], "DEC": [0.0] * 4, "zp": [0.15, 0.1, 0.16, 0.1]}).write(
        tmp_path / "a.fits"
    )
    Table({"id": [9, 8, 7], "ra": [30, 20, 0.0001], "dec": [0.0] * 3, "z": [0.1] * 3, "ZWARNING": [0, 4, 0]}).write(
        tmp_path / "b.csv"
    )
    options = ["--flag", "zwarning", "--z-photo", "zp", "--z-spec", "z"]
    assert run("match", tmp_path / "a.fits", tmp_path / "b.csv", "-o", tmp_path / "m.ecsv", *options).returncode == 0
    (row,) = Table.read(tmp_path / "m.ecsv")
    assert (row["id"], row["id_2"], row["SEPARATION"]) == (1, 7, pytest.approx(0.72))
