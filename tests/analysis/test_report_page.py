"""The report as a whole, and in a real browser."""

import shutil

import numpy as np
import pytest
from astropy.table import Table
from report_inputs import (
    MARKUP,
    ROBUST_NO,
    catalogue,
    report_with_every_section,
)

import faintmorph


@pytest.fixture(scope="module")
def report_folder(survey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    report_with_every_section(survey, folder, output=folder / "report.html", export=folder / "export")
    return folder


def test_every_figure_of_sections_4_and_5_is_there_and_exported(report_folder):
    figures = [
        "figure11",
        "figure12",
        "compare1_figure13",
        "compare1_figure14",
        "compare1_figure15",
        "figure16",
        "recovery_figure",
    ]
    assert all((report_folder / "export" / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in figures)
    assert Table.read(report_folder / "export" / "table5.ecsv")["Galaxies"][1] == 26_971_945
    assert r"Secure, \%" in (report_folder / "export" / "table5.tex").read_text()


def test_the_page_opens_offline_without_errors_and_shows_markup_as_text(report_folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    address, trouble = (report_folder / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        tab = browser.new_page()
        tab.on("console", lambda message: trouble.append(message.text))
        tab.on("pageerror", trouble.append)
        tab.on("request", lambda request: request.url.startswith((address, "data:")) or trouble.append(request.url))
        tab.goto(address)
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        text = tab.inner_text("body")
        browser.close()
    assert trouble == []
    assert len(widths) > 20
    assert min(widths) > 0
    assert f"joined by {MARKUP}" in text
    assert text.count(MARKUP) > 14
    assert "Against <b>$_$.ecsv" in text


def test_a_report_on_stamps(labelled):
    table = faintmorph.classify(labelled.parent / "images", stamps=True)[:25]
    page = faintmorph.report(table, images=labelled.parent / "images", compare=labelled)
    assert {"figure16", "measured_structure", "compare1_agreement"} <= page.items.keys()


def test_faint_galaxies_get_a_notice():
    page = faintmorph.report(catalogue([ROBUST_NO] * 5, MAG_AUTO_R=[25.0, 20, 20, 20, 20]))
    assert page.notices == [
        "20% of the classified galaxies are fainter than r = 24, outside what the model was tested on."
    ]


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_a_report_on_next_to_nothing(classified, survey, rows):
    page = faintmorph.report(classified[:rows].copy(), images=survey / "tiles" if rows == 0 else ())
    assert f"of {rows} rows were classified" in page.html()


def test_a_notebook_shows_a_report_that_has_no_magnitudes(classified):
    table = classified.copy()
    table["MAG_AUTO_R"] = np.nan
    page = faintmorph.report(table)
    assert "S/N" in page.items["figure11"].axes[0].get_xlabel()
    assert page.items["figure11"]._repr_png_().startswith(b"\x89PNG")
    assert page._repr_html_().count("<") == 2
    assert "Morphology report" in page._repr_html_()
