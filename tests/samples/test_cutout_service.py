"""Downloading cutouts, from a stand-in for the service."""

import pytest
from cutout_server import ROWS, stand_in_service

import faintmorph
from faintmorph import IncompleteRunError


@pytest.fixture
def service(tmp_path, monkeypatch):
    with stand_in_service(tmp_path, monkeypatch) as running:
        yield running


def test_bad_replies_are_tried_again_and_good_ones_cached(service, tmp_path):
    options, scripts, requests = service
    scripts.update({10: [429, 503, "dropped"], 20: ["text", "empty", "short"], 30: ["outside"]})
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)
    assert (labels["id"].tolist(), len(requests)) == ([1, 2], 9)
    assert (requests[0]["layer"], requests[0]["bands"], requests[0]["size"]) == ("des-dr1", "gri", "101")
    result = faintmorph.classify(tmp_path / "a" / "images", stamps=True)
    assert (len(result), result["MAG_AUTO_R"][0]) == (2, pytest.approx(16.75, abs=0.06))
    faintmorph.cutouts(output=tmp_path / "b", catalog=ROWS, **options)
    assert len(requests) == 9


def test_a_failed_download_goes_on_next_time(service, tmp_path):
    options, scripts, requests = service
    scripts.update({10: [500] * 5, 20: [400]})
    with pytest.raises(IncompleteRunError, match="2 failed"):
        faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)
    assert len(requests) == 7
    assert len(faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)) == 3
    assert len(requests) == 9
    assert not (tmp_path / "a" / "INCOMPLETE.txt").exists()
