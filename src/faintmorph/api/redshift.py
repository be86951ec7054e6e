"""`redshift`: one stamp, moved farther away."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph._version import __version__
from faintmorph.api.inputs import option_files
from faintmorph.images.limits import ANGLES_ARCSEC, MAGNITUDES
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.redshifting.cosmology import PAPER_COSMOLOGY, Track
from faintmorph.redshifting.des_galaxies import draw_radii
from faintmorph.redshifting.kcorrections import KeTable
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.psf import Psf
from faintmorph.redshifting.simulation import Conditions, at_magnitude, at_redshift
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import SettingError, require_choice, require_seed, require_within
from faintmorph.runtime.guard import claim_file, guarded, protect_inputs
from faintmorph.runtime.paths import PathLike
from faintmorph.samples.loading import load_observation

Stamp = PathLike | np.ndarray | Observation

# These limits are far beyond any real image's. Past them the arithmetic overflows.
_REDSHIFTS = (0.000001, 100)

_PLOT_FORMATS = ("png", "jpg", "pdf", "svg")
_PLOT_DPI = 110


def is_paper(setting: str) -> bool:
    """Whether the setting, which must be "default" or "paper", is the latter."""
    require_choice("setting", setting, ("default", "paper"))
    return setting == "paper"


@dataclass(frozen=True)
class _Simulator:
    """Makes faint copies of one galaxy: along its `track` in redshift, or with none by magnitude and size."""

    source: Observation
    track: Track | None
    radius_arcsec: float | None
    conditions: Conditions
    rng: np.random.Generator
    side: int | None

    @property
    def band(self) -> str:
        """The band that magnitudes refer to."""
        return self.source.bands[self.source.reference] or "r"

    def at_redshift(self, z: float | str) -> Observation:
        """The copy at `z`, or for "max" at the highest redshift within the limits."""
        assert self.track is not None
        if z == "max":
            z = self.track.z_max(self.source.magnitude, min(self.source.pixels.shape[1:]), self.band)
        return at_redshift(self.source, self.track, float(z), self.conditions, self.rng, side=self.side)

    def at_magnitude(self, magnitude: float, *, scatter: bool) -> Observation:
        """The copy that has this magnitude. A radius that has to be drawn is the typical one, unless `scatter`."""
        if self.track:
            return self.at_redshift(self.track.z_at_magnitude(magnitude, self.source.magnitude, self.band))
        radius_arcsec = self.radius_arcsec
        if radius_arcsec is None:
            radius_arcsec = float(draw_radii(np.array(magnitude), self.rng if scatter else None))
        return at_magnitude(self.source, magnitude, radius_arcsec, self.conditions, self.rng, side=self.side)

    def sequence(self, magnitudes: Sequence[float]) -> list[tuple[Observation, str]]:
        """The source, and its copy at each of the magnitudes that it can be given, each with a caption."""
        if self.track is None:
            panels = [(self.source, "original")]
            for magnitude in magnitudes:
                panels.append((self.at_magnitude(magnitude, scatter=False), f"{self.band} = {magnitude:.1f}"))
            return panels
        panels = [(self.source, f"z = {self.track.z0:.3g}\n{self.band} = {self.source.magnitude:.1f}")]
        # A change of filter alters the magnitude even at z0.
        brightest = self.source.magnitude + float(self.track.dimming(self.track.z0, self.band))
        for magnitude in magnitudes:
            if magnitude > brightest:
                copy = self.at_magnitude(magnitude, scatter=False)
                panels.append((copy, f"z = {copy.cards['REDSHIFT'][0]:.2f}\n{self.band} = {magnitude:.1f}"))
        return panels


def _plot_sequence(simulator: _Simulator, path: Path) -> None:
    """Draw figure 1 of Vega-Ferrero et al. (2021) for this galaxy."""
    from faintmorph.plotting.plots import save_figure  # matplotlib is slow to import
    from faintmorph.plotting.redshift_sequence import MAGNITUDES, sequence_figure

    require_choice("picture format", path.suffix[1:].lower(), _PLOT_FORMATS)
    save_figure(sequence_figure(simulator.sequence(MAGNITUDES)), path, dpi=_PLOT_DPI)


@guarded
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
    """Show a galaxy as it would look farther away, by the method of Vega-Ferrero et al. (2021), section 2.3.

    With `z0` and `type`, the galaxy is moved to `z`, or to the redshift at which it has the magnitude `mag`. Without
    `z0`, it is given the magnitude `mag` and the radius `radius_arcsec`, and needs no calibration.

    `noise`, `psf`, `target_psf` and `depth` take one value, or a mapping from band to value.

    Parameters
    ----------
    stamp : path, array or Observation
        A FITS, JPEG or PNG postage stamp, or an array (y, x) or (band, y, x) in linear flux. It is not changed.
    output : path, optional
        The FITS file to write.
    z0 : float, optional
        The galaxy's own redshift.
    z : float or "max", optional
        The new redshift. "max" is the highest with r < 22.5, a stamp over 32 pixels and z < 1.
    mag : float, optional
        The new total r magnitude, in place of `z`.
    type : {"etg", "ltg"}, optional
        The galaxy's class, for the k+e term. `z0` needs it.
    radius_arcsec : float, optional
        Without `z0`, the new half-light radius before seeing. By default it is drawn as for DES galaxies.
    setting : {"default", "paper"}
        "paper" takes the PSFs of Vega-Ferrero et al. (2021), and adds white noise in full as they do.
    noise : bool or Noise
        Whether to add the noise that is missing; or the noise that the copy is to have.
    psf : Moffat or ImagePsf, optional
        The source's. By default it comes from the header or the survey profile, or without `z0` is guessed.
    to : str, path or Survey, optional
        A survey profile, such as "des" or "rubin", for the copy's pixel scale, seeing, depth and zero point. By default
        they are the source's, or without `z0` those of DES.
    target_psf : Moffat or ImagePsf, optional
        The copy's, in place of the profile's.
    target_pixel_scale_arcsec : float, optional
        The copy's, in place of the profile's.
    depth : float, optional
        The magnitude of a point source that is a 5-sigma detection in the copy.
    sky : path, array or Observation, optional
        A real image, of which a random piece is put behind the copy in place of noise.
    size : int, optional
        Pixels a side. By default the copy covers the same part of the galaxy as the source.
    filters : {"decam", "sdss", "hsc", "lsst"} or path, optional
        The filter set, or a k+e table of your own. By default it is the survey's.
    cosmology : astropy.cosmology.FLRW
        By default flat, with a matter density of 0.3 and h = 0.7.
    bands : str or list of str, optional
        The band of each plane, if the file does not say.
    zero_point, pixel_scale_arcsec : float, optional
        The source's, if the file does not say.
    stretch : {"sdss", "legacy", "efigi", "linear"}, optional
        How a JPEG or PNG image was stretched for display.
    survey : str, path or Survey, optional
        The source's survey profile, if its header does not tell.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same copy.
    plot : path, optional
        A PNG, JPEG, PDF or SVG file in which to draw the galaxy at four magnitudes, as in their figure 1.
    overwrite : bool
        Replace an existing output.

    Returns
    -------
    Observation
        The copy. Its `data` has the input's form, and `to_hdu()` gives it as FITS.
    """
    if (z is None) == (mag is None):
        raise SettingError("give either --z or --mag")
    if z0 is None and z is not None:
        raise SettingError("--z needs --z0, the galaxy's own redshift")
    if z0 is not None and (type is None or radius_arcsec is not None):
        raise SettingError("--z0 needs --type etg or --type ltg, for the k+e term, and leaves no choice of --radius")
    if size is not None and size < 1:
        raise SettingError(f"the size must be 1 or more pixels, not {size}")
    require_seed(seed)
    require_within("--radius", radius_arcsec, *ANGLES_ARCSEC)
    require_within("--pixel-scale", pixel_scale_arcsec, *ANGLES_ARCSEC)
    require_within("--target-pixel-scale", target_pixel_scale_arcsec, *ANGLES_ARCSEC)
    for option, magnitude in {"--mag": mag, "--depth": depth, "--zero-point": zero_point}.items():
        require_within(option, magnitude, *MAGNITUDES)
    protect_inputs(option_files(stamp, sky, survey, to, filters))
    stamp_path, plot_path = (claim_file(path, overwrite=overwrite) if path else None for path in (output, plot))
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
    track = None
    if z0 is not None:
        target_filters = conditions.to.filters if conditions.to and not filters else None
        track = Track(z0, str(type).lower(), filters or source.survey.filters or "decam", target_filters, cosmology)
        require_within("--z0", z0, *_REDSHIFTS)
    simulator = _Simulator(source, track, radius_arcsec, conditions, np.random.default_rng(seed), size)

    if mag is not None:
        copy = simulator.at_magnitude(mag, scatter=True)
    else:
        assert z is not None
        copy = simulator.at_redshift(z)
    if not np.isfinite(copy.pixels).all():
        raise SettingError("these options give pixels that overflow; check the magnitudes, PSFs and pixel scales")
    copy = replace(copy, cards={**copy.cards, "CREATOR": (f"faintmorph {__version__}", "artificially redshifted")})

    with ExitStack() as outputs:  # neither file is put in place until both are written
        if plot_path:
            _plot_sequence(simulator, outputs.enter_context(atomic_write(plot_path)))
        if stamp_path:
            copy.to_hdu().writeto(outputs.enter_context(atomic_write(stamp_path)))
    return copy
