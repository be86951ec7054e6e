"""Cutouts from local images, and from a stand-in for the service on the loopback address."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from helpers import balanced_accuracy, sersic, tan, write
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import IncompleteRunError
from faintmorph.samples import cutout_service
from faintmorph.samples.labels import read_labels


@given(
    x=st.integers(0, 49), y=st.integers(0, 39), size=st.integers(5, 12), mirror=st.booleans(), angle=st.floats(0, 360)
)
def test_the_wcs_points_at_the_same_pixel(tmp_path_factory, x, y, size, mirror, angle):
    folder = tmp_path_factory.mktemp("cut")
    image, cards = np.ones((40, 50), np.float32), tan((40, 50), 0.0, -60.0, angle=angle, mirror=mirror)
    image[y, x] = 9
    place = WCS(cards).pixel_to_world(x, y)
    row = {"ra": [place.ra.deg], "dec": [place.dec.deg]}
    labels = faintmorph.cutouts(write(folder / "a.fits", image, **cards), folder / "out", catalog=row, size=size)
    data, header = fits.getdata(folder / "out" / labels["file"][0], header=True)
    found = np.argwhere(data == 9)[0][::-1]
    np.testing.assert_allclose(WCS(header).world_to_pixel(place), found, atol=1e-6)
    assert data.shape == (size, size)
    assert np.abs(found - (size - 1) / 2).max() <= 0.5


def test_cutouts_make_a_label_table_and_classify_alike(survey, truth, tmp_path):
    truth = truth[:70]
    truth["RA"][0] = 100
    faintmorph.cutouts(survey / "tiles", tmp_path, catalog=truth)
    labels = read_labels([tmp_path])
    kept = truth[np.isin(truth["COADD_OBJECT_ID"].astype(str), labels.id.astype(str))]
    assert labels.ltg.tolist() == kept["TRUE_LTG"].tolist()
    assert Table.read(tmp_path / "skipped.csv")["cause"][0] == "it lies on none of the images"
    assert balanced_accuracy(faintmorph.classify(list(labels.file), stamps=True)["FLAG_LTG"], labels.ltg) > 0.8


def test_ids_cannot_choose_where_files_go(tmp_path):
    rows = {"name": ["../../x", "a_g", "a_r", "a_r"], "ra": [150.0] * 4, "dec": [2.0] * 4}
    labels = faintmorph.cutouts(write(tmp_path / "a.fits", sersic(), **tan((101, 101))), tmp_path / "out", catalog=rows)
    assert labels["id"].tolist() == rows["name"]
    assert len(faintmorph.classify(tmp_path / "out" / "images", stamps=True)) == 4


@pytest.fixture
def service(tmp_path, monkeypatch):
    """A server that answers each RA with its script of faults, then properly."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(cutout_service, "_FIRST_WAIT", 0.001)
    scripts, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            requests.append(query)
            fault = (scripts.get(float(query["ra"])) or [None]).pop(0)
            side, body = int(query["size"]), io.BytesIO()
            cube = None if fault == "outside" else np.stack([sersic(side=side, flux=200, noise=0.003)] * 3)
            cards = {"BANDS": query["bands"], **tan((side, side), float(query["ra"]), float(query["dec"]))}
            fits.PrimaryHDU(cube, fits.Header(list(cards.items()))).writeto(body)
            content = {"text": b"no data", "empty": b"", "short": body.getvalue()[:4000]}.get(fault, body.getvalue())
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Length", str(len(content) + (fault == "dropped")))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        yield {"layer": "des-dr1", "service": f"http://127.0.0.1:{server.server_port}/cutout.fits"}, scripts, requests
        server.shutdown()


ROWS = {"id": [1, 2, 3], "ra": [10.0, 20.0, 30.0], "dec": [-30.0] * 3, "r50_arcsec": [1.3] * 3}


def test_bad_replies_are_tried_again_and_good_ones_cached(service, tmp_path):
    options, scripts, requests = service
    scripts.update({10: [429, 503, "dropped"], 20: ["text", "empty", "short"], 30: ["outside"]})
    labels = faintmorph.cutouts(output=tmp_path / "a", catalog=ROWS, **options)
    assert (labels["id"].tolist(), len(requests)) == ([1, 2], 9)
    assert (requests[0]["layer"], requests[0]["bands"], requests[0]["size"]) == ("des-dr1", "gri", "101")
    result = faintmorph.classify(tmp_path / "a" / "images", stamps=True)
    assert (result["FLAG_LTG"].tolist(), result["MAG_AUTO_R"][0]) == ([5, 5], pytest.approx(16.75, abs=0.06))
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
