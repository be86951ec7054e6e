"""Which images of labelled galaxies are scored, and with what status."""

import numpy as np
from astropy.io import fits
from astropy.table import Table
from helpers import sersic, tan, write

from faintmorph import Status
from faintmorph.evaluation import predictions
from faintmorph.evaluation.versions import AT_21, CROWDED, OBSERVED
from faintmorph.inference.model import load_model
from faintmorph.measure import stars
from faintmorph.redshifting.simulation import Conditions
from faintmorph.samples.labelled_images import load_labelled
from faintmorph.samples.labels import read_labels
from faintmorph.samples.paper_copies import paper_pair

GALAXY = sersic(radius=6, flux=4e5)


def scored(folder):
    model = load_model()
    labels = read_labels([folder], model.settings.outputs)
    return predictions.predict_labelled(labels, model, seed=0, faint=True, workers=1, progress=False)


def test_an_infrared_galaxy_and_its_copies_are_marked_and_an_unreadable_one_keeps_its_rows(tmp_path):
    for name, band in (("a", "r"), ("b", "J")):
        write(tmp_path / f"{name}1.fits", GALAXY, MAGZERO=30.0, BAND=band)
    (tmp_path / "c1.fits").write_text("no image")
    (tmp_path / "labels.csv").write_text("file,ltg\na1.fits,1\nb1.fits,0\nc1.fits,0\n")
    rows = scored(tmp_path)
    assert AT_21 in rows["view"][rows["id"] == "b1"]
    assert (rows["STATUS"] & Status.NEAR_INFRARED > 0).tolist() == (rows["id"] == "b1").tolist()
    unread = rows[rows["STATUS"] == Status.UNREADABLE]
    assert [tuple(row) for row in unread["id", "view"]] == [("c1", name) for name in (OBSERVED, AT_21, CROWDED)]


def test_each_detector_of_a_file_is_searched_for_stars_once(tmp_path, monkeypatch):
    field, decs = np.hstack([GALAXY] * 3), (2.0, 3.0)
    cards = [fits.Header(tan(field.shape, dec=dec) | {"BAND": "r", "MAGZERO": 30.0}) for dec in decs]
    detectors = [fits.ImageHDU(field, header, f"CCD{number}") for number, header in enumerate(cards)]
    (tmp_path / "images").mkdir()
    fits.HDUList([fits.PrimaryHDU(), *detectors]).writeto(tmp_path / "images" / "mosaic.fits")
    ra = 150 + np.tile([-1, 0, 1], 2) * len(GALAXY) * 0.263 / 3600
    Table({"ra": ra, "dec": np.repeat(decs, 3), "ltg": [1] * 6}).write(tmp_path / "labels.csv")
    searched, original = [], stars.find_candidates
    monkeypatch.setattr(stars, "find_candidates", lambda image: searched.append(image.shape) or original(image))
    monkeypatch.setattr(predictions, "BATCH", 2)
    rows = scored(tmp_path)
    assert (rows["SNR"][rows["view"] == OBSERVED] > 100).tolist() == [True] * 6
    assert (rows["view"] == AT_21).sum() == 6
    assert searched.count(field.shape) == 2


def test_a_limit_on_magnitude_changes_no_copy_that_is_within_it(tmp_path):
    write(tmp_path / "a1.fits", GALAXY, BAND="r")
    (tmp_path / "labels.csv").write_text("file,ltg\na1.fits,1\n")
    galaxy = load_labelled(read_labels([tmp_path]), 0)

    def pair(**limit):
        return paper_pair(galaxy, np.nan, 1, Conditions(), np.random.default_rng(1), **limit)

    both = pair()
    limited = pair(brighter_than=both["max"].magnitude)
    assert list(limited) == ["rnd"]
    np.testing.assert_array_equal(limited["rnd"].observation.pixels, both["rnd"].observation.pixels)
    assert pair(brighter_than=both["rnd"].magnitude) == {}
