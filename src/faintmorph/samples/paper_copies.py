"""Faint copies of a labelled sample: the `rnd` and `max` pairs of Vega-Ferrero et al. (2021), section 3.2.2."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from faintmorph.inference.outputs import LATE_TYPE
from faintmorph.redshifting.cosmology import Limits, Track
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, draw_radii
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.simulation import Conditions, at_magnitude, at_redshift
from faintmorph.runtime.errors import InputError, SettingError, require_seed
from faintmorph.runtime.folders import write_folder
from faintmorph.runtime.guard import claim_folder, guarded, protect_inputs
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples.labelled_images import load_labelled
from faintmorph.samples.labels import Labels, read_labels

_KIND = "copies"
_STAMP_RADII = 11.4  # half-light radii across a stamp of Vega-Ferrero et al. (2021), section 3.1
_MIN_REDSHIFT = 0.005  # below this a galaxy's own motion hides its distance
_LABELLED_LIMIT = 17.7  # the r magnitude of their faintest labelled galaxies
_MAX_COPY_RANGE = 2  # their `max` copies mostly lie within this many magnitudes of the limit
_MAX_ENLARGEMENT = 1.5  # in pixels; beyond this the source has too little detail
_COPY_RADII = 16  # half-light radii across a copy made by magnitude, which leaves sky around it
_SEEING_RADIUS = 3  # pixels: a generous half-light radius for the PSF, to be added in quadrature


class OutOfRangeError(InputError):
    """A galaxy's redshift or band is one for which no k+e correction is known."""


class FaintCopy(NamedTuple):
    """A copy, with the magnitude that it was made to have."""

    observation: Observation
    magnitude: float


def faint_copy(
    source: Observation,
    magnitude: float,
    conditions: Conditions,
    rng: np.random.Generator,
    radius_arcsec: float | None = None,
) -> Observation:
    """A DES-like gri copy at this magnitude with sky around it. The size is by default drawn as for DES."""
    if radius_arcsec is None:
        largest = source.measurement.radius * DES_PIXEL_SCALE * _MAX_ENLARGEMENT
        radius_arcsec = min(float(draw_radii(np.array(magnitude), rng)), largest)
    side = math.ceil(_COPY_RADII * math.hypot(radius_arcsec / DES_PIXEL_SCALE, _SEEING_RADIUS))
    return at_magnitude(source.gri, magnitude, radius_arcsec, conditions, rng, side=side)


def _pair(magnitudes: dict[str, float], make: Callable[[str], Observation], limit: float) -> dict[str, FaintCopy]:
    """The "rnd" copy is made even if it is too faint, so that the limit changes neither the noise nor an error."""
    names = ["rnd"] if magnitudes["max"] >= limit else ["rnd", "max"]
    copies = {name: FaintCopy(make(name), magnitudes[name]) for name in names}
    return {name: copy for name, copy in copies.items() if limit == math.inf or copy.magnitude < limit}


def _pair_by_redshift(
    source: Observation, track: Track, conditions: Conditions, rng: np.random.Generator, limit: float
) -> dict[str, FaintCopy]:
    band, magnitude = source.bands[source.reference] or "r", source.magnitude
    z_max = track.z_max(magnitude, _STAMP_RADII * source.measurement.radius, band)
    redshifts = {"rnd": rng.uniform(track.z0, z_max), "max": z_max}
    magnitudes = {name: magnitude + float(track.dimming(z, band)) for name, z in redshifts.items()}
    return _pair(magnitudes, lambda name: at_redshift(source, track, redshifts[name], conditions, rng), limit)


def _pair_by_magnitude(
    source: Observation, conditions: Conditions, rng: np.random.Generator, limit: float
) -> dict[str, FaintCopy]:
    deepest = Limits().magnitude
    faintest = rng.uniform(deepest - _MAX_COPY_RANGE, deepest)
    magnitudes = {"rnd": rng.uniform(_LABELLED_LIMIT, faintest), "max": faintest}
    return _pair(magnitudes, lambda name: faint_copy(source, magnitudes[name], conditions, rng), limit)


def paper_pair(
    source: Observation,
    z0: float,
    ltg: float,
    conditions: Conditions,
    rng: np.random.Generator,
    *,
    brighter_than: float = math.inf,
) -> dict[str, FaintCopy]:
    """A galaxy's "rnd" and "max" copies. Its redshift `z0` and its label `ltg` are NaN if they are not known.

    With a redshift, a class and a calibration, "max" is at the highest redshift within the limits and "rnd" at a
    uniform draw below it. Without them, both are asked for by magnitude and size: "max" from the last two magnitudes
    before the limit, and "rnd" from anywhere between the labelled galaxies and that. A copy that is not
    `brighter_than` that magnitude is left out.
    """
    calibrated = source.zero_point is not None and source.pixel_scale_arcsec
    if z0 > _MIN_REDSHIFT and ltg in (0, 1) and calibrated:
        try:
            track = Track(z0, "ltg" if ltg else "etg", source.survey.filters or "decam")
            return _pair_by_redshift(source, track, conditions, rng, brighter_than)
        except SettingError as error:  # the redshift or the band, which are this galaxy's own, is not in the k+e table
            raise OutOfRangeError(source.name, f"cannot be moved from z = {z0:g}: {error}") from error
    return _pair_by_magnitude(source, conditions, rng, brighter_than)


def _write_pair(
    labels: Labels, row: int, folder: Path, conditions: Conditions, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Write one galaxy's copies under `folder`, and return their rows of the new label table."""
    pair = paper_pair(load_labelled(labels, row), labels.z[row], labels.targets[LATE_TYPE.name][row], conditions, rng)
    rows = []
    for name, (copy, magnitude) in pair.items():
        file = f"images/{row}-{name}.fits"
        copy.to_hdu().writeto(folder / file)
        rows.append(
            {
                "file": file,
                "id": labels.id[row],
                **{output: values[row] for output, values in labels.targets.items()},
                "ttype": labels.ttype[row],
                "p_edge_on": labels.p_edge_on[row],
                "z": copy.cards["REDSHIFT"][0] if "REDSHIFT" in copy.cards else math.nan,
                "copy": name,
                "mag_r": magnitude,
            }
        )
    return rows


@guarded
def copy_sample(
    labels: PathLike,
    output: PathLike,
    *,
    conditions: Conditions | None = None,
    stretch: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> Table:
    """Write the `rnd` and `max` copies of every galaxy of a label table, with a label table of their own.

    Parameters
    ----------
    labels : path
        A label table, or a folder that holds a labels.csv. Its column `z`, if any, has the galaxies' redshifts.
    output : path
        The folder to write images/*.fits and labels.csv in.
    conditions : Conditions, optional
        The PSFs and the noise. By default a copy made by redshift has its galaxy's, and any other those of DES.
    stretch : {"sdss", "legacy", "efigi", "linear"}, optional
        How JPEG or PNG images were stretched for display, if the table does not say.
    seed : int
        The same seed gives the same copies.
    overwrite : bool
        Write in a folder that is not empty.
    progress : bool
        Show a progress bar.

    Returns
    -------
    astropy.table.Table
        The copies' label table. A copy keeps its galaxy's id, so it stays in the same fold. A galaxy that cannot be
        copied is listed, with the cause, in `meta["skipped"]` and in skipped.txt.

    Raises
    ------
    InputError
        If no galaxy can be copied.
    """
    require_seed(seed)
    sample = read_labels([labels], stretch=stretch)
    protect_inputs([labels], sample.paths())
    folder = claim_folder(output, _KIND, overwrite=overwrite)
    rows, skipped = [], []
    with write_folder(folder, _KIND) as scratch, progress_bar("Copying", len(sample), show=progress) as advance:
        (scratch / "images").mkdir(parents=True)
        for row in range(len(sample)):
            rng = np.random.default_rng([seed, row])
            try:
                rows += _write_pair(sample, row, scratch, conditions or Conditions(), rng)
            except InputError as error:
                skipped.append(error)
            advance(1)
        if not rows:
            raise skipped[0]
        table = Table(rows=rows)
        table.write(scratch / "labels.csv")
        table.meta["skipped"] = list(map(str, skipped))
        if skipped:
            (scratch / "skipped.txt").write_text("".join(f"{error}\n" for error in skipped), "utf-8")
    return table
