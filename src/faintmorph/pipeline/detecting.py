"""The task of `classify --detect`: find one tile's sources, and classify those that may be galaxies."""

import numpy as np

from faintmorph.images.limits import MAX_DETECTED_PIXELS
from faintmorph.images.planes import read_planes
from faintmorph.images.tiles import Tile
from faintmorph.images.wcs import Grid
from faintmorph.inference.model import load_model
from faintmorph.inference.prediction import no_verdicts
from faintmorph.inference.status import Status
from faintmorph.measure.detection import MIN_SNR, find_sources
from faintmorph.pipeline.tasks import Options, Result, judge_tile, open_tile
from faintmorph.runtime.errors import InputError


def detect_and_classify(tile: Tile, options: Options) -> Result:
    """Sources are found and measured in the reference band. Stars and the like keep a row, with a status."""
    plane = tile.reference
    if plane.shape[0] * plane.shape[1] > MAX_DETECTED_PIXELS:
        raise InputError(plane.science.path, f"has over {MAX_DETECTED_PIXELS:,} pixels, the limit for --detect")
    found = find_sources(
        read_planes([plane])[0], plane.seeing_arcsec / (plane.pixel_scale_arcsec or 1), plane.science.path
    )
    ra, dec = Grid(plane.wcs, plane.science.path).to_sky(found.x, found.y)
    status = np.select(
        [found.snr < MIN_SNR, found.star | found.artefact, found.crowded],
        [Status.OUT_OF_RANGE, Status.NOT_A_GALAXY, Status.CROWDED],
    )
    verdicts = no_verdicts(len(ra), status)
    verdicts["snr"] = found.snr
    rest = status == 0
    if rest.any():
        with open_tile(tile, ra[rest], dec[rest]) as opened:
            model = load_model(options.model)
            verdicts[rest] = judge_tile(model, opened, found.radius[rest], measure=False, bands=options.bands)
    verdicts["radius"] = found.radius
    if plane.zero_point is not None:
        verdicts["magnitude"] = plane.zero_point - 2.5 * np.log10(found.flux)
    return {"verdicts": verdicts, "ra": ra, "dec": dec}
