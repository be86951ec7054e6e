"""Full tiles by URL, from a web server on this machine, beside the same files on disk."""

import os
import sys
import threading
from contextlib import suppress

import numpy as np
from astropy.table import Table
from common import COMMAND, HERE, scratch, show, survey, timed

sys.path.append(str(HERE.parent / "tests"))
from file_server import serving


def _bytes_under(folder):
    """What its files take on the disk. Hard links to one file count once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.stat(f"{parent}/{name}")  # noqa: PTH116
                sizes[status.st_ino] = 512 * status.st_blocks
    return sum(sizes.values())


def _classify(images, options):
    """The catalogue, the seconds, and the most that was on the disk beside the output. No header is cached."""
    output, peak, ended = scratch("out.fits"), [0], threading.Event()

    def watch():
        while not ended.wait(0.05):
            peak[0] = max(peak[0], _bytes_under(output.parent / "out.fits.downloads"))

    threading.Thread(target=watch, daemon=True).start()
    settings = "-u", "FAINTMORPH_DOWNLOADS", "no_proxy=127.0.0.1", f"XDG_CACHE_HOME={output.parent}"
    seconds = timed("env", *settings, *COMMAND, "classify", images, "-o", output, *options).seconds
    ended.set()
    return Table.read(output).as_array(), seconds, peak[0]


def _rows(folder, server):
    total = sum(file.stat().st_size for file in folder.rglob("*.fz"))
    catalog = "--catalog", folder / "catalog.fits"
    runs = {"`--catalog`": catalog, "`--catalog`, one worker": (*catalog, "--workers", 1), "`--detect`": ["--detect"]}
    for name, options in runs.items():
        server.sent.clear()
        local, local_seconds, _ = _classify(folder / "tiles", options)
        remote, seconds, peak = _classify(f"{server.url}/tiles/", options)
        same = np.asarray(local).tobytes() == np.asarray(remote).tobytes()
        rates = (f"{len(local) / each:,.0f}" for each in (local_seconds, seconds))
        yield name, *rates, "yes" if same else "NO", f"{server.sent.total() / total:.3f}", f"{peak / 1e6:,.0f}"


def by_url():
    header = ["", "Rows/s, local", "Rows/s, by URL", "Same catalogue", "Bytes fetched / the tiles'", "Peak disk, MB"]
    with serving(folder := survey()) as server:
        show("Tiles by URL", header, _rows(folder, server))


if __name__ == "__main__":
    by_url()
