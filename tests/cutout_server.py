"""A stand-in for the Legacy Surveys cutout service, on the loopback address."""

import io
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from astropy.io import fits
from helpers import sersic, tan

from faintmorph.samples import cutout_service

ROWS = {"id": [1, 2, 3], "ra": [10.0, 20.0, 30.0], "dec": [-30.0] * 3, "r50_arcsec": [1.3] * 3}
#: Each layer's bands, and its counts in a nanomaggy.
LAYERS = {"des-dr1": ("grz", 1), "ls-dr10": ("griz", 1), "hsc-dr2": ("grz", 10**1.8), "sdss": ("ugriz", 1)}


@cache
def disc(side):
    return sersic(side=side, flux=200, noise=0.003)


@contextmanager
def stand_in_service(tmp_path, monkeypatch):
    """A server that answers each RA with its script of faults, then with an exponential disc.

    Like the service, it gives a layer's usual bands when asked for one that it lacks, and HSC's own counts.

    Yields the options that point `cutouts` at it, the scripts by RA, and the queries that it has had.
    """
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
            held, counts = LAYERS.get(query["layer"], ("", 1))
            bands = query["bands"] if set(query["bands"]) <= set(held) else "grz"
            cube = None if fault == "outside" else counts * np.stack([disc(side)] * len(bands))
            cards = {"BANDS": bands, **tan((side, side), *(float(query[key]) for key in ("ra", "dec", "pixscale")))}
            fits.PrimaryHDU(cube, fits.Header(list(cards.items()))).writeto(body)
            content = {"text": b"no data", "empty": b"", "short": body.getvalue()[:4000]}.get(fault, body.getvalue())
            content = content if held else b"no such layer"
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Length", str(len(content) + (fault == "dropped")))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        try:
            yield (
                {"layer": "des-dr1", "service": f"http://127.0.0.1:{server.server_port}/cutout.fits"},
                scripts,
                requests,
            )
        finally:
            server.shutdown()
