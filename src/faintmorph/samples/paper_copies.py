"""Faint copies of a labelled sample: the paper's `rnd` and `max` pair for each galaxy (section 3.2.2)."""

import math
from pathlib import Path

import numpy as np
from astropy.table import Table

from faintmorph.inference.outputs import SCHEME_NAMES
from faintmorph.redshifting.cosmology import Limits, Track
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, draw_radii
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.simulation import Conditions, at_magnitude, at_redshift
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples.labels import Labels, read_labels
from faintmorph.samples.loading import load_observation

_FIELD = 11.4  # half-light radii across the paper's stamps
_NEAREST_DISTANCE = 0.005  # below this redshift a galaxy's own motion hides its distance
_LABELLED_LIMIT = 17.7  # the faintest labelled galaxies


def faint_copy(
    source: Observation,
    magnitude: float,
    conditions: Conditions,
    rng: np.random.Generator,
    radius_arcsec: float | None = None,
) -> Observation:
    """A DES-like gri copy at this magnitude with sky around it. The size is by default drawn as for DES."""
    if radius_arcsec is None:
        largest = source.measurement.radius * DES_PIXEL_SCALE * 1.5  # beyond this the source has too little detail
        radius_arcsec = min(float(draw_radii(np.array(magnitude), rng)), largest)
    side = math.ceil(16 * math.hypot(radius_arcsec / DES_PIXEL_SCALE, 3))
    return at_magnitude(source.gri, magnitude, radius_arcsec, conditions, rng, side=side)


def paper_pair(
    source: Observation, z0: float, ltg: float, conditions: Conditions, rng: np.random.Generator
) -> dict[str, tuple[Observation, float]]:
    """A galaxy's "rnd" and "max" copies, each with its r magnitude.

    With a redshift, a class and a calibration, "max" is at the highest redshift within the limits and "rnd" at a
    uniform draw below it. Without them, both are asked for by magnitude and size: "max" from the last two magnitudes
    before the limit, where the paper's own mostly lie, and "rnd" from anywhere fainter than the labelled galaxies.
    """
    limits = Limits()
    if z0 > _NEAREST_DISTANCE and ltg in (0, 1) and source.zero_point is not None and source.pixel_scale_arcsec:
        band, magnitude = source.bands[source.reference], source.magnitude
        track = Track(z0, "ltg" if ltg else "etg", source.survey.filters or "decam")
        farthest = track.z_max(magnitude, _FIELD * source.measurement.radius, band, limits)
        return {
            name: (at_redshift(source, track, z, conditions, rng), magnitude + float(track.dimming(z, band)))
            for name, z in (("rnd", rng.uniform(z0, farthest)), ("max", farthest))
        }
    faintest = rng.uniform(limits.magnitude - 2, limits.magnitude)
    pairs = (("rnd", rng.uniform(_LABELLED_LIMIT, faintest)), ("max", faintest))
    return {name: (faint_copy(source, magnitude, conditions, rng), magnitude) for name, magnitude in pairs}


def load_labelled(labels: Labels, row: int) -> Observation:
    """One row's stamp."""
    return load_observation(labels.file[row], stretch=labels.stretch[row])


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
    """Write the `rnd` and `max` copies of every galaxy of a label table, and return their own label table.

    A copy keeps its galaxy's id, so it stays in the same fold. A galaxy that cannot be copied is listed, with the
    cause, in the table's `meta["skipped"]` and in skipped.txt.
    """
    sample = read_labels([labels], stretch=stretch)
    folder = check_output(output, overwrite=overwrite, folder=True)
    rows, skipped = [], []
    with atomic_write(folder) as scratch, progress_bar("Copying", len(sample), show=progress) as advance:
        (scratch / "images").mkdir(parents=True)
        for row in range(len(sample)):
            rng = np.random.default_rng([seed, row])
            try:
                pair = paper_pair(
                    load_labelled(sample, row),
                    sample.z[row],
                    sample.targets["ltg"][row],
                    conditions or Conditions(),
                    rng,
                )
            except InputError as error:
                pair = {}
                skipped.append(error)
            for name, (copy, magnitude) in pair.items():
                file = Path("images", f"{row}-{name}.fits")
                copy.to_hdu().writeto(scratch / file)
                z = copy.cards.get("REDSHIFT", (math.nan,))[0]
                known = [values[row] for values in (*sample.targets.values(), sample.ttype, sample.p_edge_on)]
                rows.append((file.as_posix(), sample.id[row], *known, z, name, magnitude))
            advance(1)
        if not rows:
            raise skipped[0]
        table = Table(rows=rows, names=("file", "id", *SCHEME_NAMES, "ttype", "p_edge_on", "z", "copy", "mag_r"))
        table.write(scratch / "labels.csv")
        table.meta["skipped"] = list(map(str, skipped))
        if skipped:
            (scratch / "skipped.txt").write_text("".join(f"{error}\n" for error in skipped), "utf-8")
    return table
