"""Finding galaxies again on their images."""

import numpy as np

import faintmorph
from faintmorph.analysis.image_sample import ImageSample
from faintmorph.analysis.pixels import look
from faintmorph.analysis.results import read_results


def test_a_radius_in_any_unit_gives_the_same_report(survey, truth):
    pixels, angles = truth["RA", "DEC", "FLUX_RADIUS_R"][:12], truth["RA", "DEC"][:12]
    angles["R50"] = np.array(pixels["FLUX_RADIUS_R"]) * 263
    angles["R50"].unit = "mas"
    concentrations = []
    for table in (pixels, angles):
        classified = faintmorph.classify(survey / "tiles", catalog=table)
        classified["FLAG_LTG"] = 5  # so that each is measured, whatever the model makes of it
        results, rng = read_results(classified), np.random.default_rng(0)
        concentrations.append(look(results, ImageSample(results, [survey / "tiles"], None, rng), rng).concentration)
    assert np.isfinite(concentrations[0]).sum() >= 10
    np.testing.assert_allclose(*concentrations, rtol=0.01)


def test_every_galaxy_is_as_likely_to_be_measured(classified, survey, monkeypatch):
    monkeypatch.setattr("faintmorph.analysis.image_sample.SAMPLE_SIZE", 60)
    rng = np.random.default_rng(0)
    images = ImageSample(read_results(classified), [survey / "tiles"], None, rng)
    samples = [images.sample(rng) for _ in range(1000)]
    assert {len(set(sample)) for sample in samples} == {60}
    chances = np.bincount(np.concatenate(samples))[images.rows] / len(samples)
    np.testing.assert_allclose(chances, 60 / len(images.rows), atol=0.06)
