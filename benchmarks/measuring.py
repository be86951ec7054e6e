"""How well sources are measured and stars told from galaxies, on mock fields of several seeings, depths and crowdings.

The thresholds of faintmorph.measure and faintmorph.pipeline.vetting were set mainly on these fields. The last tables
are of fields with other seeds, which played no part in that.
"""

import sys
from functools import cache

import numpy as np
from astropy.table import Table
from common import made, show
from scipy.spatial import KDTree

import faintmorph

SIZE, GALAXIES, STARS = 3000, 300, 200
#: Seeing in arcsec, PSF profile, 5-sigma depth in r, and the number of groups and of star clusters.
FIELDS = [
    (0.6, "moffat", 26.5, 0),
    (0.6, "gaussians", 25.0, 2),
    (0.8, "kolmogorov", 24.0, 1),
    (1.0, "moffat", 25.0, 2),
    (1.0, "gaussians", 26.5, 1),
    (1.2, "kolmogorov", 25.0, 0),
    (1.5, "moffat", 24.0, 1),
    (1.5, "kolmogorov", 26.0, 2),
]


@cache
def field(number, seed, stars=STARS):
    """The folder of one field's tiles, its galaxies and its stars."""
    seeing, profile, depth, crowding = FIELDS[number]
    options = {"size": SIZE, "galaxies": GALAXIES, "stars": stars, "seeing": seeing, "seeing-variation": 0.1}
    options |= {"psf-profile": profile, "depth": depth, "crowding": crowding, "seed": seed + number}
    folder = made(f"field-{number}-{seed}-{stars}", "mock", *(f"--{name}={value}" for name, value in options.items()))
    galaxies, stars = (Table.read(folder / name, mask_invalid=False) for name in ("catalog.fits", "stars.fits"))
    return folder / "tiles", unmasked(galaxies), unmasked(stars) if len(stars) else stars


def unmasked(truth):
    return truth[truth["IMAFLAGS_ISO_R"] == 0] if truth["KIND"][0] != "star" else truth


def nearest(detected, truth):
    """The detected row at each true source; flags of -1 where there is none."""
    distance, row = KDTree(np.c_[detected["X"], detected["Y"]]).query(np.c_[truth["TRUE_X"], truth["TRUE_Y"]])
    matched = detected[row]
    matched["FLAG_LTG"][distance > np.maximum(2, 0.75 * truth["FLUX_RADIUS_R"])] = -1
    return matched


def percent(marks):
    return f"{100 * np.mean(marks):.1f}" if len(marks) else ""


def one_field(number, seed):
    tiles, galaxies, stars = field(number, seed)
    by_position = faintmorph.classify(tiles, catalog=galaxies["RA", "DEC"])
    detected = faintmorph.classify(tiles, detect=True)
    modes = [faintmorph.classify(tiles, catalog=galaxies), by_position, nearest(detected, galaxies)]
    flags = np.array([table["FLAG_LTG"] for table in modes])
    in_all = (flags >= 0).all(axis=0)
    star_flags = faintmorph.classify(tiles, catalog=stars["RA", "DEC"])["FLAG_LTG"]
    in_r = faintmorph.classify(tiles, catalog=galaxies["RA", "DEC"], bands="r")
    error = np.abs(in_r["PSF_FWHM"] / galaxies["TRUE_FWHM_R"] - 1)
    ratio = (by_position["FLUX_RADIUS_R"] / galaxies["FLUX_RADIUS_R"])[flags[1] >= 0]
    return [
        *FIELDS[number],
        " / ".join(percent(each >= 0) for each in flags),
        percent((flags % 2 == flags[0] % 2).all(axis=0)[in_all]),
        percent(star_flags[stars["PATCH"] != "cluster"] < 0),
        percent(star_flags[stars["PATCH"] == "cluster"] < 0),
        "{:.2f} to {:.2f}".format(*np.quantile(ratio, [0.05, 0.95])),
        f"{100 * np.nanmedian(error):.1f}, {100 * np.nanmax(error):.1f}",
    ]


def starless(number, seed):
    tiles, galaxies, _ = field(number, seed, stars=0)
    detected = faintmorph.classify(tiles, detect=True)
    flags = nearest(detected, galaxies)["FLAG_LTG"]
    assumed = np.any(detected["STATUS"] & faintmorph.Status.PSF_ASSUMED)
    return [*FIELDS[number], "no" if assumed else "YES", percent(flags[galaxies["TRUE_LTG"] == 0] >= 0)]


def tables(seed):
    conditions = ["Seeing", "PSF", "Depth", "Patches"]
    header = ["Galaxies classified, %: by radius / position / detection", "Same type, %", "Stars refused, %"]
    header += ["In clusters", "Radius over the true one, 5 to 95%", "Error of `PSF_FWHM`, %: median, worst"]
    numbers = range(len(FIELDS))
    show(f"Mock fields, seed {seed}", conditions + header, (one_field(number, seed) for number in numbers))
    header = ["A locus was found", "Early types classified by `--detect`, %"]
    show(f"The same with no stars, seed {seed}", conditions + header, (starless(number, seed) for number in numbers))


TUNING_SEEDS, FRESH_SEED = (200, 300), 400

if __name__ == "__main__":
    for seed in map(int, sys.argv[1:]) if sys.argv[1:] else (*TUNING_SEEDS, FRESH_SEED):
        tables(seed)
