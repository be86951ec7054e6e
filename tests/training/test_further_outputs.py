"""A new output is one entry in a list: labels, losses, result files and the catalogue all follow from it."""

import numpy as np
import pytest
from astropy.table import Table, vstack
from helpers import COLUMNS

import faintmorph
from faintmorph import InputError, SettingError, Status
from faintmorph.catalogs.formats import read_table
from faintmorph.inference.model import load_model
from faintmorph.inference.output_kinds import Category, Number, YesNo
from faintmorph.samples.labels import read_labels
from faintmorph.training.configuration import CLASSES_ONLY, TrainingOptions
from faintmorph.training.trainer import train_model

PROFILES = ("cuspy", "flat", "ring")
# They lie among the default outputs, so that none of those keeps its usual place.
OUTPUTS = [
    Category(name="profile", values=PROFILES),
    *CLASSES_ONLY,
    YesNo(name="bulgy"),
    Number(name="size", unit="kpc", offset=100, scale=10),
]
MEMBERS = [f"P{number}_bulgy" for number in range(1, 6)]
PROBABILITIES = [f"MP_profile_{value}" for value in PROFILES]
INTERVAL = ["size_LO", "size", "size_HI"]
NUMBERS = [*MEMBERS, "MP_bulgy", *PROBABILITIES, *INTERVAL]


def numbers(table, names):
    return np.array([np.ma.filled(np.ma.asarray(table[name], float), np.nan) for name in names])


def profiles(table):
    return np.ma.filled(np.ma.asarray(table["profile"]).astype(str), "")


@pytest.fixture(scope="module")
def table(labelled, tmp_path_factory):
    """Labels that follow the type, which is quickly learnt from bright mocks. Some are blank, and none is a ring."""
    mocks = read_labels([labelled])
    early = mocks.targets["ltg"] == 0
    labels = Table({"file": mocks.file.astype(str), "id": mocks.id.astype(str), "ltg": ~early}, masked=True)
    labels["bulgy"] = early
    labels["profile"] = np.where(early, "cuspy", "flat")
    labels["size"] = np.where(early, 90.0, 115.0)
    for first, name in enumerate(("bulgy", "profile", "size")):
        labels[name].mask[first::9] = True
    path = tmp_path_factory.mktemp("further") / "labels.csv"
    labels.write(path)
    return path


@pytest.fixture(scope="module")
def model(table):
    options = TrainingOptions(steps=40, folds=1, faint=False, workers=1)
    return train_model(read_labels([table], OUTPUTS), table.parent / "model", options, OUTPUTS)


@pytest.fixture(scope="module")
def stamps(labelled):
    return list(read_labels([labelled]).file)


@pytest.fixture(scope="module")
def positions(survey):
    """The mock survey's galaxies, and last a position that is on none of its tiles."""
    return vstack([Table.read(survey / "catalog.fits")["RA", "DEC"], Table({"RA": [180.0], "DEC": [45.0]})])


@pytest.fixture(scope="module")
def unbroken(model, survey, positions):
    return faintmorph.classify(survey / "tiles", catalog=positions, model=model, workers=1)


def test_a_third_output_needs_no_change_to_the_source(model, stamps, labelled):
    catalogue = faintmorph.classify(stamps, stamps=True, model=model, etg_share=0.5, workers=1)
    usual = ["FILE", *COLUMNS.split()[1 : COLUMNS.split().index("T_TYPE")]]
    assert set(catalogue.colnames) == {*usual, *NUMBERS, "profile"}
    assert catalogue["size"].unit == catalogue["size_HI"].unit == "kpc"

    classified = np.asarray(catalogue["FLAG_LTG"] >= 0)
    assert classified.mean() > 0.9
    catalogue, early = catalogue[classified], read_labels([labelled]).targets["ltg"][classified] == 0
    np.testing.assert_array_equal(catalogue["MP_bulgy"], catalogue["P1_bulgy"])
    assert np.isnan(numbers(catalogue, MEMBERS[1:])).all()
    probabilities, (low, size, high) = numbers(catalogue, PROBABILITIES), numbers(catalogue, INTERVAL)
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, rtol=1e-6)
    assert profiles(catalogue).tolist() == [PROFILES[index] for index in probabilities.argmax(axis=0)]
    assert ((low < size) & (size < high)).all()

    # An untrained head gives both types the same answer.
    assert np.mean((catalogue["MP_bulgy"] > 0.5) == early) > 0.85
    assert np.mean((catalogue["MP_LTG"] < 0.5) == early) > 0.85
    assert np.mean(profiles(catalogue) == np.where(early, "cuspy", "flat")) > 0.85
    assert catalogue["MP_profile_ring"].mean() < 0.25
    np.testing.assert_allclose([np.median(size[early]), np.median(size[~early])], [90, 115], atol=5)
    settings = load_model(model).settings
    assert set(settings.yes_no("bulgy").calibration.slope) != {1}
    assert settings.provenance["validation_balanced_accuracy"]["bulgy, as observed"] > 0.7


def test_an_unclassified_row_has_no_category_and_no_number(unbroken):
    assert unbroken["STATUS"][-1] == Status.OFF_IMAGE
    assert np.isnan(numbers(unbroken[-1:], NUMBERS)).all()
    unclassified = np.asarray(unbroken["FLAG_LTG"] < 0)
    assert not unclassified.all()
    np.testing.assert_array_equal(profiles(unbroken) == "", unclassified)
    np.testing.assert_array_equal(np.isnan(numbers(unbroken, INTERVAL)), [unclassified] * 3)


@pytest.mark.parametrize("ending", ["fits", "parquet", "csv", "tsv", "ecsv", "vot"])
def test_they_survive_checkpoints_and_each_format(ending, model, survey, positions, unbroken, tmp_path):
    output = tmp_path / f"out.{ending}"
    arguments = {"catalog": positions, "model": model, "workers": 1}
    faintmorph.classify(survey / "tiles", output, shard="1/2", **arguments)
    assert not output.exists()
    assert list(tmp_path.glob("*.work/*.npz"))
    faintmorph.classify(survey / "tiles", output, shard="2/2", **arguments)
    written = read_table(output)
    assert written.colnames == unbroken.colnames
    assert len(set(unbroken["TILE"][:-1])) == 3
    np.testing.assert_allclose(numbers(written, NUMBERS), numbers(unbroken, NUMBERS), rtol=1e-6)
    np.testing.assert_array_equal(profiles(written), profiles(unbroken))


def test_adapting_keeps_them_and_teaches_those_that_have_labels(model, stamps, table, tmp_path):
    labels = Table.read(table)["file", "id"]
    labels["profile"] = "ring"
    labels.write(tmp_path / "rings.csv")
    adapted = faintmorph.train(
        tmp_path / "rings.csv", tmp_path / "m", from_model=model, steps=30, faint=False, workers=1
    )
    assert [output.name for output in load_model(adapted).settings.outputs] == [output.name for output in OUTPUTS]
    before, after = (faintmorph.classify(stamps, stamps=True, model=each, workers=1) for each in (model, adapted))
    assert after.colnames == before.colnames
    assert after["MP_profile_ring"].mean() > before["MP_profile_ring"].mean() + 0.02
    assert np.mean((after["MP_bulgy"] > 0.5) == (before["MP_bulgy"] > 0.5)) > 0.85
    assert (np.nanmedian(np.abs(numbers(after, INTERVAL) - numbers(before, INTERVAL)), axis=1) < 5).all()


def test_outputs_that_cannot_be_taught_are_refused_before_any_work(labelled, table, tmp_path):
    labels = read_labels([table], OUTPUTS)
    with pytest.raises(InputError, match="has no profile labels"):
        train_model(read_labels([labelled], OUTPUTS), tmp_path / "m", TrainingOptions(), OUTPUTS)
    with pytest.raises(SettingError, match="not read for the output profile"):
        train_model(read_labels([table]), tmp_path / "m", TrainingOptions(), OUTPUTS)
    with pytest.raises(SettingError, match="trains only ltg and edge_on"):
        train_model(labels, tmp_path / "m", TrainingOptions(recipe="paper"), OUTPUTS)
    with pytest.raises(SettingError, match="outputs of the model that it is adapted from"):
        train_model(labels, tmp_path / "m", TrainingOptions(parent=load_model()), OUTPUTS)
    assert not list(tmp_path.iterdir())
