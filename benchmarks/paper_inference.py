"""The baseline: inference as Vega-Ferrero et al. (2021) describe it. Prints the seconds spent after start-up.

Astropy reads each band, Cutout2D cuts, scikit-image resizes, and ten float32 torch networks run on all cores.
The networks are untrained, which does not change their cost.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.table import Table
from astropy.wcs import WCS
from skimage.transform import resize

from faintmorph.training.networks import PaperNetwork


def main(tiles, catalog):
    networks = [PaperNetwork().eval().to(memory_format=torch.channels_last) for _ in range(10)]
    start = time.perf_counter()
    for rows in Table.read(catalog).group_by("TILENAME").groups:
        stamps = np.empty((len(rows), 3, 64, 64), np.float32)
        for at, band in enumerate("gri"):
            image, header = fits.getdata(
                next(Path(tiles).rglob(f"{rows['TILENAME'][0]}_*_{band}.fits.fz")), "SCI", header=True
            )
            positions = zip(*WCS(header).all_world2pix(rows["RA"], rows["DEC"], 0), strict=True)
            for stamp, position, radius in zip(stamps, positions, rows["FLUX_RADIUS_R"], strict=True):
                stamp[at] = resize(
                    Cutout2D(image, position, 11.4 * radius, mode="partial", fill_value=0).data, (64, 64)
                )
        stamps /= np.maximum(stamps.max(axis=(2, 3), keepdims=True), 1e-9)
        with torch.inference_mode():
            for batch in torch.from_numpy(stamps).contiguous(memory_format=torch.channels_last).split(8):
                torch.cat([network(batch) for network in networks], 1).sigmoid()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
