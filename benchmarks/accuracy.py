"""The model card's figures that `evaluate` does not give.

    python benchmarks/accuracy.py LINEAR_LABELS [MODEL]

LINEAR_LABELS is a label table of real FITS stamps, with a `survey` column in which DES marks faint early types.
"""

import sys

import numpy as np
from astropy.table import Table
from common import made, show, survey
from scipy import ndimage

import faintmorph
from faintmorph import Status
from faintmorph.redshifting import Conditions
from faintmorph.samples import standard_copies
from faintmorph.samples.labels import read_labels
from faintmorph.samples.paper_copies import faint_copy, load_labelled


def late(table):
    """1, 0, or -1 for unclassified."""
    return np.where(table["FLAG_LTG"] < 0, -1, table["FLAG_LTG"] % 2)


def recalls(called, truth):
    each = [np.mean(called[truth == kind] == kind) for kind in (0, 1)]
    return [f"{value:.3f}" for value in (*each, np.mean(each))]


def mock_tiles(model):
    truth = Table.read(survey() / "catalog.fits", mask_invalid=False)
    result = faintmorph.classify(survey() / "tiles", catalog=truth, model=model)
    edge_on, every = np.minimum(result["FLAG_EdgeOn"], 1), np.ones(len(truth), bool)
    parts = {
        "all": every,
        "r from 21 to 21.5": truth["MAG_AUTO_R"] > 21,
        "plain n = 4 and n = 1": np.isin(truth["SERSIC_N"], (1, 4)),
    }
    rows = [
        (f"{scheme}, {name}", f"{np.sum(rows & (known >= 0)):,}", *recalls(called[rows], known[rows]))
        for scheme, called, known in (
            ("Type", late(result), truth["TRUE_LTG"]),
            ("Edge-on", edge_on, truth["TRUE_EDGE_ON"]),
        )
        for name, rows in parts.items()
    ]
    show("Mock tiles", ["", "Galaxies", "ETG, or not edge-on", "LTG, or edge-on", "Balanced accuracy"], rows)

    stars = Table.read(survey() / "stars.fits")[:1300]
    blank = truth[:1300].copy()
    blank["DEC"] += 25 / 3600
    refused = [
        np.mean(late(faintmorph.classify(survey() / "tiles", catalog=each, model=model)) < 0) for each in (stars, blank)
    ]
    lost = np.mean(result["STATUS"] & Status.NOT_A_GALAXY != 0), np.mean(late(result) < 0)
    header = ["Stars", "Random places", "Galaxies, as not a galaxy", "Galaxies, for any reason"]
    show("Flags of -1 on mock tiles", header, [[f"{share:.1%}" for share in (*refused, *lost)]])


def dimmed_like(others, labels, conditions, rng):
    """Each labelled galaxy at the magnitude and measured radius of five of the others."""
    copies = []
    for row in range(len(labels)):
        source = load_labelled(labels, row)
        for like in others[rng.choice(len(others), 5, replace=False)]:
            radius = 0.2 * like["FLUX_RADIUS_R"]
            for _ in range(4):
                copy = faint_copy(source, like["MAG_AUTO_R"], conditions, rng, radius)
                radius *= np.clip(like["FLUX_RADIUS_R"] / copy.measurement.radius, 0.7, 1.4) ** 1.5
            copies.append(copy.pixels)
    return copies


def real_flux(path, model):
    labels = read_labels([path])
    result = faintmorph.classify(list(labels.file), stamps=True, model=model)
    red = result[labels.survey == "DES"]
    rng = np.random.default_rng(0)
    rows = [("DES red galaxies called ETG", f"{np.sum(late(red) == 0)} of {len(red)}")]
    for name, psf in (("the paper's PSFs", None), ("the PSF of the r = 21 copies", standard_copies.PSF)):
        copies = dimmed_like(red, labels[labels.ltg == 1], Conditions(target_psf=psf), rng)
        stay = late(faintmorph.classify(copies, model=model)) == 1
        rows.append((f"Late types that stay LTG when as faint, in {name}", f"{stay.mean():.1%} of {len(stay)} copies"))

    stamps = [load_labelled(labels, row).pixels for row in range(len(labels))]
    changes = {
        "turned by 90 degrees": lambda cube: np.rot90(cube, axes=(1, 2)),
        "mirrored": lambda cube: cube[..., ::-1],
        "turned by 30 degrees": lambda cube: ndimage.rotate(cube, 30, (1, 2), cval=np.nan),
        "enlarged 1.5 times": lambda cube: ndimage.zoom(cube, (1, 1.5, 1.5)),
        "recoloured": lambda cube: cube * rng.uniform(0.1, 10, (len(cube), 1, 1)),
    }
    before = late(faintmorph.classify(stamps, model=model))
    for name, change in changes.items():
        same = late(faintmorph.classify(list(map(change, stamps)), model=model)) == before
        rows.append((f"The same type when {name}", f"{same.sum()} of {len(same)}"))
    show("Real flux", ["", ""], rows)


def corrected_share(model):
    rows = []
    for seed in range(200, 210):
        folder = made(f"share-{seed}", "mock", "--size", 3500, "--galaxies", 700, "--etg-share", 0.12, "--seed", seed)
        result = faintmorph.classify(folder / "tiles", catalog=folder / "catalog.fits", model=model)
        page = faintmorph.report(result, model=model)
        rows.append(
            (
                seed,
                f"{np.mean(late(result)[late(result) >= 0] == 0):.1%}",
                page.summary[-1].split(", ")[1].split(". ")[0],
            )
        )
    show("Mock surveys with 12% early types", ["Seed", "Called ETG", "Corrected"], rows)


if __name__ == "__main__":
    chosen = sys.argv[2] if len(sys.argv) > 2 else None
    mock_tiles(chosen)
    real_flux(sys.argv[1], chosen)
    corrected_share(chosen)
