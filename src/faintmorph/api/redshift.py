"""`redshift`: one stamp, moved farther away."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from faintmorph._version import __version__
from faintmorph.api.parsing import is_paper
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.redshifting.cosmology import PAPER_COSMOLOGY, KeTable, Track
from faintmorph.redshifting.des_galaxies import draw_radii
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.psf import Psf
from faintmorph.redshifting.simulation import Conditions, at_magnitude, at_redshift
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import SettingError, require_choice
from faintmorph.runtime.paths import PathLike
from faintmorph.samples.loading import load_observation

Stamp = PathLike | np.ndarray | Observation


def redshift(
    stamp: Stamp,
    output: PathLike | None = None,
    *,
    z0: float | None = None,
    z: float | str | None = None,
    mag: float | None = None,
    type: str | None = None,
    radius_arcsec: float | None = None,
    setting: str = "default",
    noise: bool | Noise | Mapping[str, Noise] = True,
    psf: Psf | Mapping[str, Psf] | None = None,
    to: PathLike | Survey | None = None,
    target_psf: Psf | Mapping[str, Psf] | None = None,
    target_pixel_scale_arcsec: float | None = None,
    depth: float | Mapping[str, float] | None = None,
    sky: Stamp | None = None,
    size: int | None = None,
    filters: PathLike | KeTable | None = None,
    cosmology: Any = PAPER_COSMOLOGY,
    bands: str | Sequence[str] | None = None,
    zero_point: float | None = None,
    pixel_scale_arcsec: float | None = None,
    stretch: str | None = None,
    survey: PathLike | Survey | None = None,
    seed: int | np.random.Generator | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
) -> Observation:
    """Show a galaxy as it would look farther away, and write it to the FITS file `output` if that is given.

    With `z0` and `type` ("etg" or "ltg"), the galaxy is moved to `z`, to `z="max"` (the paper's limits) or to the
    redshift at which it has the r magnitude `mag`. Without `z0`, it is given the magnitude `mag` and the half-light
    radius `radius_arcsec`, which is otherwise drawn as for DES galaxies. `Conditions` describes the options from
    `noise` to `sky`; `bands`, `zero_point` and `pixel_scale_arcsec` supply what a file or array does not say.
    `plot` draws the paper's figure 1. The result's `data` has the input's form; the input is never changed.
    """
    if (z is None) == (mag is None):
        raise SettingError("give either --z or --mag")
    if z0 is None and z is not None:
        raise SettingError("--z needs --z0, the galaxy's own redshift")
    if z0 is not None and (type is None or radius_arcsec is not None):
        raise SettingError("--z0 needs --type etg or --type ltg, for the k+e term, and leaves no choice of --radius")
    if size is not None and size < 1:
        raise SettingError(f"the size must be 1 or more pixels, not {size}")
    stamp_path, plot_path = (check_output(path, overwrite=overwrite) if path else None for path in (output, plot))
    source = load_observation(
        stamp, bands=bands, zero_point=zero_point, pixel_scale_arcsec=pixel_scale_arcsec, stretch=stretch, survey=survey
    )
    conditions = Conditions(
        psf=psf,
        to=load_survey(to) if to else None,
        target_psf=target_psf,
        target_pixel_scale_arcsec=target_pixel_scale_arcsec,
        depth=depth,
        noise=noise,
        sky=None if sky is None else load_observation(sky),
        paper=is_paper(setting),
    )
    rng = np.random.default_rng(seed)
    band = source.bands[source.reference] or "r"
    track = None
    if z0 is not None:
        target_filters = conditions.to.filters if conditions.to and not filters else None
        track = Track(z0, str(type).lower(), filters or source.survey.filters or "decam", target_filters, cosmology)

    def moved_to(magnitude: float, scatter: np.random.Generator | None = None) -> Observation:
        if track:
            found = track.z_at_magnitude(magnitude, source.magnitude, band)
            return at_redshift(source, track, found, conditions, rng, side=size)
        radius = radius_arcsec if radius_arcsec is not None else float(draw_radii(np.array(magnitude), scatter))
        return at_magnitude(source, magnitude, radius, conditions, rng, side=size)

    if track and z is not None:
        wanted = track.z_max(source.magnitude, min(source.pixels.shape[1:]), band) if z == "max" else float(z)
        copy = at_redshift(source, track, wanted, conditions, rng, side=size)
    else:
        assert mag is not None
        copy = moved_to(mag, rng)
    copy = replace(copy, cards={**copy.cards, "CREATOR": (f"faintmorph {__version__}", "artificially redshifted")})

    with ExitStack() as stack:
        if plot_path:
            from faintmorph.plotting.redshift_sequence import MAGNITUDES, sequence_figure

            panels = [(source, f"z = {track.z0:.3g}\n{band} = {source.magnitude:.1f}" if track else "original")]
            for magnitude in MAGNITUDES:
                if not track or magnitude > source.magnitude + float(track.dimming(track.z0, band)):
                    panel = moved_to(magnitude)
                    where = f"z = {panel.cards['REDSHIFT'][0]:.2f}\n" if track else ""
                    panels.append((panel, f"{where}{band} = {magnitude:.1f}"))
            figure = sequence_figure(panels)
            require_choice("picture format", plot_path.suffix[1:].lower(), ("png", "jpg", "pdf", "svg"))
            figure.savefig(stack.enter_context(atomic_write(plot_path)), dpi=110)
        if stamp_path:
            copy.to_hdu().writeto(stack.enter_context(atomic_write(stamp_path)))
    return copy
