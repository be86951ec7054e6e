"""The demo and the report, in a real browser."""

import shutil

import numpy as np
import pytest
from astropy.table import Table
from helpers import run

import faintmorph
from faintmorph import InputError
from faintmorph.analysis.image_sample import ImageSample
from faintmorph.analysis.pixels import look
from faintmorph.analysis.results import read_results

MARKUP = "<img src=x onerror=alert(1)>$\\frac"


@pytest.fixture(scope="module")
def full_report(survey, tmp_path_factory):
    """A report with every section, on a catalogue with markup in its ids, a column's name and a table's name."""
    folder = tmp_path_factory.mktemp("report")
    truth = Table.read(survey / "catalog.fits", mask_invalid=False)[:140]
    rng = np.random.default_rng(0)
    truth[MARKUP] = [f"{MARKUP}{at}" for at in range(len(truth))]
    truth["z_spec"] = truth["z_photo"] = rng.uniform(0.1, 0.7, len(truth))
    truth["ABS_MAG_R"], truth["SPECTRAL_CLASS"] = rng.normal(-21, 1, len(truth)), 2 + 6 * truth["TRUE_LTG"]
    truth.write(folder / "<b>$_$.ecsv")
    faintmorph.classify(survey / "tiles", folder / "c.parquet", catalog=truth, id_column=MARKUP)
    options = {"images": survey / "tiles", "compare": folder / "<b>$_$.ecsv", "export": folder / "export"}
    return folder, faintmorph.report(folder / "c.parquet", folder / "report.html", **options)


def test_every_figure_of_sections_4_and_5_is_there_and_exported(full_report):
    folder, page = full_report
    figures = [
        "figure11",
        "figure12",
        "compare1_figure13",
        "compare1_figure14",
        "compare1_figure15",
        "figure16",
        "recovery_figure",
    ]
    assert all((folder / "export" / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in figures)
    assert Table.read(folder / "export" / "table5.ecsv")["Galaxies"][1] == 26_971_945
    assert r"Secure, \%" in (folder / "export" / "table5.tex").read_text()
    assert page.items["compare1_spectral"]["%"][2] > 80
    recovery = page.items["recovery"]
    assert np.average(recovery["Recovered"], weights=recovery["Injected"]) > 0.8


def test_the_page_opens_offline_without_errors_and_shows_markup_as_text(full_report):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    address, trouble = (full_report[0] / "report.html").as_uri(), []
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


def test_the_demo(tmp_path):
    done = run("demo", "-o", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "mock" in done.stdout
    assert np.sum(Table.read(tmp_path / "catalog.fits")["FLAG_LTG"] >= 0) > 100
    assert "These are mock galaxies" in (tmp_path / "report.html").read_text("utf-8")
    assert "already exists" in run("demo", "-o", tmp_path).stderr


def test_a_report_on_stamps_and_its_notice(labelled, tmp_path):
    table = faintmorph.classify(labelled.parent / "images", stamps=True)[:25]
    table["MAG_AUTO_R"][:5] = 23
    page = faintmorph.report(table, images=labelled.parent / "images", compare=labelled)
    assert page.notices == [
        "20% of the classified galaxies are fainter than r = 21.5, outside what the model was tested on."
    ]
    assert page.items["compare1_agreement"]["Same here"][0] > 0.8


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_a_report_on_next_to_nothing(classified, survey, rows):
    page = faintmorph.report(classified[:rows].copy(), images=survey / "tiles" if rows == 0 else ())
    assert f"of {rows} rows were classified" in page.html()


def test_a_radius_in_any_unit_gives_the_same_report(survey, truth):
    pixels, angles = truth["RA", "DEC", "FLUX_RADIUS_R"][:12], truth["RA", "DEC"][:12]
    angles["R50"] = np.array(pixels["FLUX_RADIUS_R"]) * 263
    angles["R50"].unit = "mas"
    concentrations = []
    for table in (pixels, angles):
        results, rng = read_results(faintmorph.classify(survey / "tiles", catalog=table)), np.random.default_rng(0)
        concentrations.append(look(results, ImageSample(results, [survey / "tiles"], None, rng), rng).concentration)
    assert np.isfinite(concentrations[0]).sum() >= 10
    np.testing.assert_allclose(*concentrations, rtol=0.01)


def test_every_galaxy_is_as_likely_to_be_measured(classified, survey, monkeypatch):
    monkeypatch.setattr("faintmorph.analysis.image_sample.SAMPLE", 60)
    rng = np.random.default_rng(0)
    images = ImageSample(read_results(classified), [survey / "tiles"], None, rng)
    samples = [images.sample(rng) for _ in range(1000)]
    assert {len(set(sample)) for sample in samples} == {60}
    chances = np.bincount(np.concatenate(samples))[images.rows] / len(samples)
    np.testing.assert_allclose(chances, 60 / len(images.rows), atol=0.06)


def test_a_notebook_shows_a_report_that_has_no_magnitudes(classified):
    table = classified.copy()
    table["MAG_AUTO_R"] = np.nan
    page = faintmorph.report(table)
    assert "S/N" in page.items["figure11"].axes[0].get_xlabel()
    assert page.items["figure11"]._repr_png_().startswith(b"\x89PNG")
    assert page._repr_html_().count("<") == 2
    assert "Morphology report" in page._repr_html_()


def test_what_is_not_a_catalogue_is_refused(survey, classified):
    with pytest.raises(InputError, match="no column FLAG_LTG"):
        faintmorph.report(survey / "catalog.fits")
    with pytest.raises(InputError, match="catalogue format 2"):
        faintmorph.report(Table(classified, meta={"FMFORMAT": 2}))
