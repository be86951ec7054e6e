"""What the report finds for the shipped model, on mock galaxies."""

import numpy as np
from astropy.table import Table
from report_inputs import report_with_every_section

import faintmorph


def test_the_classes_agree_with_spectra_and_injected_galaxies_are_recovered(survey, tmp_path):
    page = report_with_every_section(survey, tmp_path)
    assert page.items["compare1_spectral"]["%"][2] > 80
    recovery = page.items["recovery"]
    assert np.average(recovery["Recovered"], weights=recovery["Injected"]) > 0.8


def test_a_report_on_stamps_and_its_notice(labelled):
    table = faintmorph.classify(labelled.parent / "images", stamps=True)[:25]
    table["MAG_AUTO_R"][:5] = 25
    page = faintmorph.report(table, images=labelled.parent / "images", compare=labelled)
    assert page.notices == [
        "20% of the classified galaxies are fainter than r = 24, outside what the model was tested on."
    ]
    assert page.items["compare1_agreement"]["Same here"][0] > 0.8


def test_the_demo_classifies_its_galaxies(tmp_path):
    faintmorph.demo(tmp_path)
    assert np.sum(Table.read(tmp_path / "catalog.fits")["FLAG_LTG"] >= 0) >= 100
