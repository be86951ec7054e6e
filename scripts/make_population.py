"""Fit the distributions that the training mocks are drawn from, and write src/faintmorph/data/population.json.

Usage: python scripts/make_population.py FOLDER

FOLDER holds three published catalogues as CSV files:

- cosmos.csv (mag_r, sersic_n, axis_ratio): HST fits of faint galaxies, by Mandelbaum et al. (2014).
- sami.csv (sami_type, sersic_n, axis_ratio): visual types, from SAMI DR3 (Croom et al. 2021).
- califa.csv (ttype, bulge_to_total, bulge_n, bulge_re_arcsec, disc_h_arcsec): Méndez-Abreu et al. (2017).

COSMOS gives how common each shape is among faint galaxies, and SAMI which types have that shape.
"""

import json
import sys
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.ndimage import gaussian_filter
from scipy.stats import multivariate_t

from faintmorph.redshifting.sersic import sersic_b

OUTPUT = Path(__file__).parents[1] / "src" / "faintmorph" / "data" / "population.json"

#: The T-types that each of SAMI's classes spans, from E through S0 to late spirals and irregulars.
TTYPES = {0.0: (-5, -5), 0.5: (-4, -3), 1.0: (-3, -1), 1.5: (0, 0), 2.0: (1, 3), 2.5: (3, 5), 3.0: (5, 10)}
LOG_INDEX_EDGES = np.linspace(np.log(0.35), np.log(6.5), 21)
AXIS_RATIO_EDGES = np.linspace(0.1, 1, 19)
MAGNITUDES = (19, 22.5)
SMOOTHING_BINS = 0.7
DEGREES_OF_FREEDOM = 8  # every class has more outliers than a Gaussian would give it


def read(path: Path, *names: str) -> np.ndarray:
    """The rows that have all these columns, shaped (column, row)."""
    table = Table.read(path)
    values = np.array([np.ma.filled(np.ma.asarray(table[name], float), np.nan) for name in names])
    return values[:, np.isfinite(values).all(axis=0)]


def shape_fractions(index: np.ndarray, axis_ratio: np.ndarray) -> np.ndarray:
    """The smoothed fraction of galaxies in each bin of (ln n, axis ratio)."""
    log_index = np.log(index).clip(*LOG_INDEX_EDGES[[0, -1]])
    counts = np.histogram2d(
        log_index, axis_ratio.clip(*AXIS_RATIO_EDGES[[0, -1]]), (LOG_INDEX_EDGES, AXIS_RATIO_EDGES)
    )[0]
    return gaussian_filter(counts, SMOOTHING_BINS) / counts.sum()


def class_likelihoods(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each SAMI class as a t distribution, shaped (class, ln n, axis ratio), and the classes' fractions."""
    kind, index, axis_ratio = read(folder / "sami.csv", "sami_type", "sersic_n", "axis_ratio")
    centres = [(edges[1:] + edges[:-1]) / 2 for edges in (LOG_INDEX_EDGES, AXIS_RATIO_EDGES)]
    grid = np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1)
    likelihoods, counts = [], []
    for each in TTYPES:
        points = np.array([np.log(index), axis_ratio])[:, kind == each]
        shape = np.cov(points) * (DEGREES_OF_FREEDOM - 2) / DEGREES_OF_FREEDOM
        density = multivariate_t(points.mean(axis=1), shape, DEGREES_OF_FREEDOM).pdf(grid)
        likelihoods.append(density / density.sum())
        counts.append(points.shape[1])
    return np.array(likelihoods), np.array(counts) / sum(counts)


def joint_fractions(shapes: np.ndarray, likelihoods: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """The fraction of galaxies of each class and shape.

    The share of early types is fitted to the `shapes`, by expectation-maximisation. The mix within the early types,
    and within the rest, stays SAMI's, since shapes alone cannot tell it.
    """
    early = np.array([latest < 0 for _, latest in TTYPES.values()])
    for _ in range(100):
        posterior = fractions[:, None, None] * likelihoods
        joint = shapes * posterior / posterior.sum(axis=0)
        ratio = joint[early].sum() / fractions[early].sum(), joint[~early].sum() / fractions[~early].sum()
        fractions = fractions * np.where(early, *ratio)
    return joint


def bulges(folder: Path) -> dict[str, dict[str, list]]:
    """For early and late types, a Gaussian in the logs of the bulge's flux ratio, index and radius ratio."""
    names = ("ttype", "bulge_to_total", "bulge_n", "bulge_re_arcsec", "disc_h_arcsec")
    ttype, fraction, index, radius, scale_length = read(folder / "califa.csv", *names)
    fitted = {}
    for name, rows in (("early", ttype <= 0), ("late", ttype > 0)):
        rows = rows & (fraction > 0) & (fraction < 1)
        points = np.log(
            [fraction[rows] / (1 - fraction[rows]), index[rows], (radius / scale_length)[rows] / sersic_b(1.0)]
        )
        fitted[name] = {"mean": points.mean(axis=1).round(3).tolist(), "covariance": np.cov(points).round(3).tolist()}
    return fitted


def main(folder: Path) -> None:
    magnitude, index, axis_ratio = read(folder / "cosmos.csv", "mag_r", "sersic_n", "axis_ratio")
    likelihoods, fractions = class_likelihoods(folder)

    def between(bright: float, faint: float) -> np.ndarray:
        rows = (magnitude > bright) & (magnitude < faint) & (index > 0)  # an index of 0 is a failed fit
        return joint_fractions(shape_fractions(index[rows], axis_ratio[rows]), likelihoods, fractions)

    content = {
        "credit": "Fitted to Mandelbaum et al. (2014), Croom et al. (2021) and Méndez-Abreu et al. (2017)",
        "ttypes": list(TTYPES.values()),
        "log_index_edges": LOG_INDEX_EDGES.round(4).tolist(),
        "axis_ratio_edges": AXIS_RATIO_EDGES.round(4).tolist(),
        "bulges": bulges(folder),
        "parts_per_million": (between(*MAGNITUDES) * 1e6).round().astype(int).tolist(),
    }
    OUTPUT.write_text(json.dumps(content, separators=(",", ":")) + "\n", "utf-8")
    for bright in range(19, 24):
        by_class = between(bright, bright + 1).sum(axis=(1, 2))
        print(f"r from {bright} to {bright + 1}: {by_class[:3].sum():.1%} have T < 0, and {by_class[3]:.1%} T = 0")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
