"""Label tables, and their split into folds."""

import numpy as np
import pytest
from astropy.table import Table

import faintmorph
from faintmorph import InputError
from faintmorph.inference.output_kinds import Category
from faintmorph.inference.outputs import SCHEMES
from faintmorph.samples.folds import fold_of
from faintmorph.samples.labels import read_labels
from faintmorph.training import paper_recipe


def test_the_split_never_changes():
    assert [fold_of(name) for name in ("100008", "100023", "PGC0000212", "PGC0000243", "7")] == [1, 4, 4, 0, -1]
    shares = np.bincount([fold_of(str(number)) + 1 for number in range(10_000)]) / 10_000
    np.testing.assert_allclose(shares, [0.2] + [0.16] * 5, atol=0.012)


def _table(labelled, tmp_path, **columns):
    count = len(next(iter(columns.values())))
    Table({"file": read_labels([labelled]).file[:count].astype(str), **columns}).write(tmp_path / "t.csv")
    return read_labels([tmp_path / "t.csv"])


def test_mock_stamps_depend_only_on_the_seed_and_their_number(labelled, tmp_path):
    fewer = faintmorph.mock(tmp_path / "fewer", stamps=52, seed=12, workers=2)
    np.testing.assert_array_equal(read_labels([fewer]).fingerprints(), read_labels([labelled]).fingerprints()[:52])


def test_the_papers_cuts_make_labels(labelled, tmp_path):
    labels = _table(labelled, tmp_path, ttype=[-2, -0.5, 0.4, 3], p_edge_on=[0.05, 0.5, 0.85, 0.95])
    for made in (labels.targets["ltg"], labels.targets["edge_on"], *paper_recipe.paper_labels(labels).values()):
        np.testing.assert_array_equal(made, [0, np.nan, np.nan, 1])


def test_a_type_that_only_repeats_edge_on_is_ignored(labelled, tmp_path):
    labels = _table(labelled, tmp_path, ltg=[1] * 29 + [0], edge_on=[1] * 25 + [0] * 5)
    assert np.isnan(labels.targets["ltg"]).tolist() == [True] * 25 + [False] * 5


def test_a_wrong_label_is_named(labelled, tmp_path):
    with pytest.raises(InputError, match=r"t\.csv: column ltg must be 0, 1 or blank, but holds 3"):
        _table(labelled, tmp_path, ltg=[1, 3])


@pytest.mark.parametrize("values", [("true", "false"), ("01", "1.50")])
def test_a_category_is_read_as_it_is_written(labelled, tmp_path, values):
    rows = zip(read_labels([labelled]).file, [values[1], "", values[0]], strict=False)
    (tmp_path / "t.csv").write_text("file,Ring\n" + "".join(f"{file},{value}\n" for file, value in rows))
    labels = read_labels([tmp_path / "t.csv"], [*SCHEMES, Category(name="ring", values=values)])
    np.testing.assert_array_equal(labels.targets["ring"], [1, np.nan, 0])


def test_label_columns_are_found_however_they_are_punctuated_and_a_band_is_no_redshift(tmp_path):
    (tmp_path / "a.fits").touch()
    (tmp_path / "labels.csv").write_text("File,ID,LTG,Edge On,z\na.fits,12.0,1,1,16.2\n")
    labels = read_labels([tmp_path])
    assert (labels.targets["edge_on"].tolist(), np.isnan(labels.z).tolist()) == ([1], [True])
    assert labels.id.tolist() == ["12"]
