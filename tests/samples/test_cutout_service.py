"""Downloading cutouts, from a stand-in for the service."""

import pytest
from astropy.io import fits
from astropy.table import Table
from cutout_server import ROWS, stand_in_service

import faintmorph
from faintmorph import IncompleteRunError, InputError
from faintmorph.images.surveys import SURVEY_CARD
from faintmorph.samples import cutout_service


@pytest.fixture
def service(tmp_path, monkeypatch):
    with stand_in_service(tmp_path, monkeypatch) as running:
        yield running


def test_bad_replies_are_tried_again_and_good_ones_cached(service, tmp_path):
    options, scripts, requests = service
    scripts.update({10: [429, 503, "dropped"], 20: ["text", "empty", "short"], 30: ["outside"]})
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)
    assert (labels["id"].tolist(), len(requests)) == ([1, 2], 9)
    assert (requests[0]["layer"], requests[0]["bands"], requests[0]["size"]) == ("des-dr1", "grz", "101")
    result = faintmorph.classify(tmp_path / "a" / "images", stamps=True)
    assert (len(result), result["MAG_AUTO_R"][0]) == (2, pytest.approx(16.75, abs=0.06))
    faintmorph.cutouts(output=tmp_path / "b", catalog=ROWS, **options)
    assert len(requests) == 9


def test_a_failed_download_goes_on_next_time(service, tmp_path):
    options, scripts, requests = service
    scripts.update({10: [503] * 5, 20: [400]})
    with pytest.raises(IncompleteRunError, match="2 failed"):
        faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)
    assert len(requests) == 7
    assert len(faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)) == 3
    assert len(requests) == 9
    assert not (tmp_path / "a" / "INCOMPLETE.txt").exists()


def along_the_equator(count):
    return {"ra": [float(ra) for ra in range(count)], "dec": [0.0] * count}


def test_rows_off_the_footprint_are_skipped_and_do_not_block_the_rest(service, tmp_path):
    options, scripts, _ = service
    scripts.update({ra: [500] * 9 for ra in (*range(20), 22)} | {21: [500, 500]})
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=along_the_equator(23), size=33, **options)
    skipped = Table.read(tmp_path / "a" / "skipped.csv")
    assert labels["ra"].tolist() == [20, 21]
    assert skipped["cause"].tolist() == ["it is off the footprint of des-dr1"] * 21


@pytest.mark.parametrize("good_replies", [0, 1])
def test_an_outage_is_not_taken_for_the_edge_of_the_footprint(service, tmp_path, good_replies):
    options, scripts, _ = service
    scripts.update({ra: [500] * 99 for ra in range(12)} | {0: [None] * good_replies + [500] * 99})
    with pytest.raises(IncompleteRunError, match=f"{12 - good_replies} failed.*HTTP 500"):
        faintmorph.cutouts(output=tmp_path / "a", catalog=along_the_equator(12), size=33, **options)
    scripts.clear()
    assert len(faintmorph.cutouts(output=tmp_path / "a", catalog=along_the_equator(12), size=33, **options)) == 12


def test_a_mistyped_layer_stops_the_run_with_the_services_words(service, tmp_path):
    options, _, requests = service
    with pytest.raises(InputError, match="'no such layer' for the layer 'ls-d10'"):
        faintmorph.cutouts(output=tmp_path / "a", catalog=along_the_equator(50), **options | {"layer": "ls-d10"})
    assert len({query["ra"] for query in requests}) == len(requests) <= 4
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(("layer", "came"), [("des-dr1", "grz"), ("ls-dr10", "gri")])
def test_stamps_have_the_bands_that_came(service, tmp_path, capsys, layer, came):
    options = service[0] | {"layer": layer, "bands": "gri", "progress": True}
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)
    assert fits.getval(tmp_path / "a" / labels["file"][0], "BANDS") == came
    assert ("bands gri, so the stamps have grz" in "".join(capsys.readouterr())) == (came != "gri")


@pytest.mark.parametrize(
    ("layer", "survey", "scale"), [("ls-dr10", "legacy", 0.262), ("hsc-dr2", "hsc", 0.168), ("sdss", "sdss", 0.396)]
)
def test_each_layer_has_its_own_pixels_zero_point_and_profile(service, tmp_path, layer, survey, scale):
    options, _, requests = service
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, size=101, **options | {"layer": layer})
    stamp = tmp_path / "a" / labels["file"][0]
    assert (float(requests[0]["pixscale"]), fits.getval(stamp, SURVEY_CARD)) == (scale, survey)
    assert faintmorph.classify(stamp, stamps=True)["MAG_AUTO_R"][0] == pytest.approx(16.75, abs=0.06)


def test_a_binned_stamps_zero_point_allows_for_the_area_of_its_pixels(service, tmp_path, monkeypatch):
    monkeypatch.setattr(cutout_service, "_MAX_SIDE", 50)
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, size=100, **service[0])
    assert fits.getval(tmp_path / "a" / labels["file"][0], "MAGZERO") == pytest.approx(22.5 - 1.505, abs=0.001)


def test_a_mirrors_password_and_token_are_never_shown_or_stored(service, tmp_path):
    options, scripts, _ = service
    scripts.update({20: [400]})
    mirror = options["service"].replace("://", "://me:secret@") + "?token=secret"
    with pytest.raises(IncompleteRunError) as raised:
        faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options | {"service": mirror})
    assert "secret" not in str(raised.value)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"secret" in file.read_bytes()]
