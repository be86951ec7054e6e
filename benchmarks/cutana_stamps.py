"""Cutana cutting the same 64 x 64 gri stamps, with two workers. Runs in Cutana's environment; prints the seconds."""

import sys
import time
from pathlib import Path

import pandas as pd
import zarr
from astropy.table import Table
from cutana import Orchestrator, get_default_config


def main(tiles, catalog, output):
    output.mkdir()
    rows = Table.read(catalog).to_pandas()
    files = {
        name: str([str(next(tiles.rglob(f"{name.decode()}_*_{band}.fits.fz"))) for band in "gri"])
        for name in set(rows["TILENAME"])
    }
    sources = {"SourceID": rows["COADD_OBJECT_ID"].astype(str), "RA": rows["RA"], "Dec": rows["DEC"]}
    sources |= {
        "diameter_pixel": (11.4 * rows["FLUX_RADIUS_R"]).round().astype(int),
        "fits_file_paths": rows["TILENAME"].map(files),
    }
    pd.DataFrame(sources).to_csv(output / "sources.csv", index=False)

    config = get_default_config()
    config.source_catalogue, config.output_dir = str(output / "sources.csv"), str(output)
    config.tracking_file = str(output / "tracking.json")
    config.target_resolution, config.apply_flux_conversion = 64, False
    config.max_workers = config.loadbalancer.initial_workers = 2
    config.loadbalancer.skip_memory_calibration_wait = True
    config.loadbalancer.max_sources_per_process = (len(rows) + 1) // 2
    config.fits_extensions = ["SCI"]
    config.selected_extensions = [{"name": band, "ext": "SCI"} for band in "gri"]
    config.channel_weights = {band: [float(band == other) for other in "gri"] for band in "gri"}
    start = time.perf_counter()
    Orchestrator(config).run()
    seconds = time.perf_counter() - start
    cut = sum(zarr.open(store, mode="r")["images"].shape[0] for store in output.rglob("*.zarr"))
    if cut != len(rows):
        sys.exit(f"Cutana cut {cut} of {len(rows)} stamps")
    print(seconds)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
