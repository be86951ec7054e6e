"""The model card's figures on mocks of known structure, which GalSim draws and training has no part in.

    python benchmarks/structure.py COSMOS_TABLE [MODEL]

COSMOS_TABLE has the columns mag_r, sersic_n, re_arcsec and axis_ratio of Mandelbaum et al. (2014).
"""

import sys
import time
import warnings
from itertools import pairwise

import galsim
import numpy as np
import statmorph
from astropy.stats import mad_std
from astropy.table import Table
from common import show
from scipy import ndimage, optimize
from threadpoolctl import threadpool_limits

import faintmorph
from faintmorph.inference import flags
from faintmorph.measure.psf import Psf
from faintmorph.mocksky.galaxies import sersic
from faintmorph.mocksky.rendering import moffat, render
from faintmorph.redshifting import sersic as profiles
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, DES_ZERO_POINT, counts

GALAXIES, FITTED, BY_STATMORPH = 1200, 400, 40
MAGNITUDES = (19, 21.5)
SEEINGS_ARCSEC, BETA = (0.7, 1.0, 1.4), 3.0
SIDE, SIGMA = 81, 2.2  # pixels; the noise of one band that is as deep as DES's g, r and i together
DIMMINGS = (0.0, 1.0, 1.5, 2.0, 2.5)
SNR_EDGES = (12, 20, 30, 50, 100, np.inf)
EARLY_ABOVE_INDEX, EDGE_ON_BELOW = 2.3, 0.3


def draw_truth(path, rng):
    table = Table.read(path)
    magnitude, index, radius = (np.ma.filled(table[name], np.nan) for name in ("mag_r", "sersic_n", "re_arcsec"))
    usable = (magnitude > MAGNITUDES[0]) & (magnitude < MAGNITUDES[1]) & (index > 0.3) & (radius < 2.5)
    truth = table[rng.choice(np.flatnonzero(usable), GALAXIES, replace=False)].filled()
    truth["sersic_n"] = np.round(truth["sersic_n"], 1)  # GalSim tabulates each new index, which is slow
    truth["angle"] = rng.uniform(0, 180, GALAXIES)
    truth["offset"] = rng.uniform(-0.5, 0.5, (GALAXIES, 2))
    truth.sort("sersic_n")
    return truth


def noiseless(truth, seeing):
    psf, stamps = moffat(seeing / DES_PIXEL_SCALE, BETA), []
    for row in truth:
        galaxy = sersic(row["sersic_n"], row["re_arcsec"] / DES_PIXEL_SCALE, row["axis_ratio"])
        galaxy = galaxy.rotate((row["angle"] + 90) * galsim.degrees) * counts(row["mag_r"])
        stamps.append(render(galsim.Convolve(galaxy, psf), SIDE, tuple(row["offset"])))
    return np.array(stamps)


def with_noise(stamps, rng):
    return stamps + SIGMA * rng.standard_normal(stamps.shape, np.float32)


def classify(stamps, seeing, model):
    calibration = {"zero_point": DES_ZERO_POINT, "pixel_scale_arcsec": DES_PIXEL_SCALE}
    return faintmorph.classify(list(stamps), psf=(seeing, BETA), model=model, workers=1, **calibration)


def least_squares(stamp, psf, row):
    """The index, radius and axis ratio of a fit that starts from the truth, and knows the PSF and the sky."""

    def residuals(values):
        index, radius, axis_ratio, angle, flux, x, y = values
        model = profiles.render([profiles.Sersic(index, radius, axis_ratio, angle, flux)], psf, 128, (x, y))
        return (model[:SIDE, :SIDE] - stamp).ravel().astype(float)

    shape = row["sersic_n"], row["re_arcsec"] / DES_PIXEL_SCALE, np.clip(row["axis_ratio"], 0.06, 0.99)
    start = np.array([*shape, np.radians(row["angle"] + 90), counts(row["mag_r"]), *(SIDE // 2 + row["offset"])])
    bounds = ([0.3, 0.05, 0.05, 0, 1, 0, 0], [6.5, 60, 1, 7, np.inf, SIDE, SIDE])
    fit = optimize.least_squares(
        residuals, start.clip(*bounds), bounds=bounds, diff_step=2e-3, x_scale="jac", ftol=1e-6
    )
    return fit.x[0], fit.x[1] * DES_PIXEL_SCALE, fit.x[2]


def by_statmorph(stamp, psf_image):
    regions, _ = ndimage.label(ndimage.gaussian_filter(stamp, 1.5) > 0.5 * SIGMA)
    segment = ndimage.binary_dilation(regions == regions[SIDE // 2, SIDE // 2], iterations=2).astype(int)
    with warnings.catch_warnings(action="ignore"):
        (fit,) = statmorph.source_morphology(stamp, segment, weightmap=np.full(stamp.shape, SIGMA), psf=psf_image)
    return fit.sersic_n


def errors(index, radius, axis_ratio, truth):
    return np.array(
        [np.log10(index / truth["sersic_n"]), np.log10(radius / truth["re_arcsec"]), axis_ratio - truth["axis_ratio"]]
    )


def seeing_table(truth, results):
    always = np.all([result["FLAG_LTG"] >= 0 for result in results.values()], axis=0)
    between = (truth["sersic_n"] >= 1.2) & (truth["sersic_n"] <= 1.8)
    rows = [
        (
            f'{seeing}"',
            f"{np.mean(result['FLAG_LTG'] >= 0):.1%}",
            f"{1 - np.mean(result['MP_LTG'][always]):.3f}",
            f"{np.mean(result['MP_EdgeOn'][always]):.3f}",
            f"{np.mean(result['FLAG_LTG'][between] == flags.ROBUST_ETG):.1%}",
        )
        for seeing, result in results.items()
    ]
    header = ["Seeing", "Classified", "Mean P(ETG)", "Mean P(edge-on)", "Robust ETGs, of n = 1.2 to 1.8"]
    show(f"The same {len(truth):,} mocks in three seeings", header, rows)


def structure_table(truth, stamps, result, seeing, rng):
    classified = np.flatnonzero(result["FLAG_LTG"] >= 0)
    names = {"SERSIC_N": "sersic_n", "SERSIC_RE": "re_arcsec", "AXIS_RATIO": "axis_ratio"}
    ours = errors(*(np.asarray(result[name]) for name in names), truth)
    fitted = rng.choice(classified, FITTED, replace=False)
    psf = Psf.moffat(seeing / DES_PIXEL_SCALE, BETA)
    theirs = errors(*np.array([least_squares(stamps[row], psf, truth[row]) for row in fitted]).T, truth[fitted])
    rows = []
    for (name, label), own, fit in zip(names.items(), ours, theirs, strict=True):
        inside = (result[f"{name}_LO"] <= truth[label]) & (truth[label] <= result[f"{name}_HI"])
        scatter, ratio = mad_std(own[classified]), mad_std(own[fitted]) / mad_std(fit)
        bias = f"{np.median(own[classified]):+.3f}"
        ratios = f"{ratio:.2f}", f"{own[fitted].std() / fit.std():.2f}"
        rows.append((name, bias, f"{scatter:.3f}", *ratios, f"{inside[classified].mean():.0%}"))
    flat = classified[truth["axis_ratio"][classified] < 0.7]
    turn = (np.asarray(result["POSITION_ANGLE"] - truth["angle"])[flat] + 90) % 180 - 90
    rows.append(("POSITION_ANGLE, if flatter than 0.7", f"{np.median(turn):+.1f}", f"{mad_std(turn):.1f}", "", "", ""))
    header = ["", "Bias", "Scatter", "Over least squares'", "The same in standard deviation", "In the interval"]
    show(f'Structure in seeing of {seeing}"', header, rows)


def depth_table(truth, stamps, seeing, model, rng):
    """Where the flags hold: the same galaxies, dimmed until they are refused."""
    dimmed = [classify(with_noise(stamps * 10 ** (-0.4 * each), rng), seeing, model) for each in DIMMINGS]
    snr, flag, edge_on = (
        np.concatenate([each[name] for each in dimmed]) for name in ("SNR", "FLAG_LTG", "FLAG_EdgeOn")
    )
    early = np.tile(truth["sersic_n"] > EARLY_ABOVE_INDEX, len(dimmed))
    flat = np.tile(truth["axis_ratio"] < EDGE_ON_BELOW, len(dimmed))
    rows = []
    for low, high in pairwise(SNR_EDGES):
        in_bin, cells = (snr >= low) & (snr < high), []
        for flagged, right in (
            (flag == flags.ROBUST_ETG, early),
            (flag == flags.ROBUST_LTG, ~early),
            (edge_on > 0, flat),
        ):
            count = np.sum(in_bin & flagged)
            cells.append(f"{right[in_bin & flagged].mean():.0%} of {count:,}" if count else "None")
        rows.append((f"{low:g} to {high:g}", *cells))
    header = ["S/N", f"Flag 4: n > {EARLY_ABOVE_INDEX}", "Flag 5: n below that", f"Edge-on: q < {EDGE_ON_BELOW}"]
    show("The flags by S/N", header, rows)


def rate_table(stamps, seeing, model):
    started = time.process_time()
    classify(stamps, seeing, model)
    ours = len(stamps) / (time.process_time() - started)
    psf_image = render(moffat(seeing / DES_PIXEL_SCALE, BETA), 25)
    started = time.process_time()
    for stamp in stamps[:: len(stamps) // BY_STATMORPH]:
        by_statmorph(stamp, psf_image)
    theirs = BY_STATMORPH / (time.process_time() - started)
    rates = (f"{ours:,.0f}", f"{theirs:.1f}", f"{ours / theirs:.0f}")
    show("Galaxies a second on one core, from arrays", ["classify", "statmorph", "Ratio"], [rates])


def main(path, model=None):
    rng = np.random.default_rng(1)
    truth = draw_truth(path, rng)
    clean = {seeing: noiseless(truth, seeing) for seeing in SEEINGS_ARCSEC}
    stamps = {seeing: with_noise(each, rng) for seeing, each in clean.items()}
    results = {seeing: classify(each, seeing, model) for seeing, each in stamps.items()}
    seeing_table(truth, results)
    usual = SEEINGS_ARCSEC[1]
    structure_table(truth, stamps[usual], results[usual], usual, rng)
    depth_table(truth, clean[usual], usual, model, rng)
    rate_table(stamps[usual], usual, model)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
