"""A catalogue's radii are checked against the light, row by row and as a whole."""

import numpy as np
import pytest
from field_helpers import FWHM, SCALE, galaxy_field, has_class
from helpers import same_answers, tan, write

import faintmorph
from faintmorph import Status
from faintmorph.runtime.errors import InputError


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    """Classifies a field's first `rows` galaxies, with radii of `factor` times the measured ones in pixels."""
    image, at = galaxy_field()
    path = write(tmp_path_factory.mktemp("radii") / "field_r.fits", image, **tan(image.shape))
    measured = np.asarray(faintmorph.classify(path, catalog=at, psf=FWHM)["FLUX_RADIUS_R"])

    def run(factor, rows=None, **options):
        catalog = {name: values[:rows] for name, values in (at | {"FLUX_RADIUS": factor * measured}).items()}
        return faintmorph.classify(path, catalog=catalog, psf=FWHM, **options)

    return run


@pytest.mark.parametrize("factor", [0.75, 1.35])
def test_a_radius_of_another_definition_changes_no_answer(classify, factor):
    result = classify(factor)
    assert has_class(result).all()
    same_answers(result, classify(1))


def test_a_few_wrong_radii_cost_only_their_own_rows(classify):
    factors = np.ones(12)
    factors[[1, 4, 6, 11]] = 2, 0.5, SCALE, 1 / SCALE
    result, wrong = classify(factors), factors != 1
    np.testing.assert_array_equal(result["STATUS"] & Status.BAD_RADIUS > 0, wrong)
    assert not np.any(result["STATUS"] & Status.NOT_A_GALAXY)
    assert np.all(result["FLAG_LTG"][wrong] == -1)
    assert np.all(result["FLAG_EdgeOn"][wrong] == -1)
    same_answers(result[~wrong], classify(1)[~wrong])


@pytest.mark.parametrize(
    ("factor", "taken_for", "unit"),
    [(SCALE, None, "arcsec"), (SCALE / 60, None, "arcmin"), (SCALE / 3600, None, "deg"), (1, "arcsec", "pix")],
)
def test_radii_in_another_unit_stop_the_run_with_advice_that_works(classify, factor, taken_for, unit):
    with pytest.raises(InputError, match=f"12 of 12 do not fit.*--radius-unit {unit},"):
        classify(factor, radius_unit=taken_for)
    same_answers(classify(factor, radius_unit=unit), classify(1))


@pytest.mark.parametrize(("factor", "advice"), [(2, "diameters"), (0.5, "half-light radii as seen")])
def test_radii_wrong_by_two_stop_the_run(classify, factor, advice, tmp_path):
    with pytest.raises(InputError, match=f"{advice}.*--radius-column none"):
        classify(factor, output=tmp_path / "out.fits")
    assert not list(tmp_path.iterdir())
    same_answers(classify(factor, radius_column="none"), classify(1))


def test_too_few_rows_to_blame_the_unit_get_only_their_status(classify):
    assert np.all(classify(SCALE, rows=3)["STATUS"] & Status.BAD_RADIUS)
