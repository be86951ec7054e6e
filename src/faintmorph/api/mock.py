"""`mock`: a synthetic survey, or a labelled sample, with known truth."""

from functools import partial
from pathlib import Path

from faintmorph.mocksky import tile_recipe
from faintmorph.runtime.errors import SettingError, require_choice, require_extra, require_seed, require_within
from faintmorph.runtime.executors import Task, map_in_order, worker_count
from faintmorph.runtime.folders import write_folder
from faintmorph.runtime.guard import claim_folder, guarded
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import progress_bar, say

_LIMITS = {
    "tiles": (1, 1000),
    "size": (200, 12_000),
    "galaxies": (1, 60_000),
    "etg_share": (0, 1),
    "brightest": (12, 21.4),
    "stars": (0, 200_000),
    "crowding": (0, 200),
    "seeing": (0.5, 2.5),
    "seeing_variation": (0, 0.5),
    "depth": (20, 28),
    "stamps": (1, 10**6),
}
_FEW_GALAXIES = 500  # drawn sooner than workers would start
_BYTES_PER_WORKER, _BYTES_PER_TILE_PIXEL = 2**29, 32


def _check_limits(**options: float | None) -> None:
    for name, value in options.items():
        require_within(f"--{name.replace('_', '-')}", value, *_LIMITS[name])


@guarded
def mock(
    output: PathLike,
    *,
    tiles: int = 1,
    size: int = 10_000,
    galaxies: int | None = None,
    etg_share: float = 0.5,
    brightest: float = 17.0,
    stars: int | None = None,
    crowding: int | None = None,
    seeing_arcsec: float | None = None,
    seeing_variation: float | None = None,
    psf_profile: str = "moffat",
    depth: float | None = None,
    stamps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Write mock DES tiles with the truth of their galaxies and stars, or labelled stamps for `train`.

    Parameters
    ----------
    output : path
        The folder to write. It gets tiles/, catalog.fits and stars.fits, or with `stamps` images/ and labels.csv.
    tiles : int
        How many tiles.
    size : int
        Pixels a side. A full tile has 10,000.
    galaxies : int, optional
        The rows of catalog.fits on each tile. By default, as many as DES has in that area, and at least 20.
    etg_share : float
        The fraction of early types.
    brightest : float
        Galaxies run from this r magnitude to 21.5. Only the large galaxy of a compact group may be brighter.
    stars : int, optional
        The stars on each tile, from r = 12 to 21.5, besides those of clusters. By default, half the galaxies. With 0
        there are no clusters either.
    crowding : int, optional
        The number of compact groups on each tile, and of star clusters. By default, 4 on a full tile, and in proportion
        to the area on another. A group takes at least 3 of `galaxies`.
    seeing_arcsec : float, optional
        The r-band FWHM at each tile's centre, from 0.5 to 2.5. By default each tile draws its own, from 0.8 to 1.2.
        The other bands keep DES's ratios to r.
    seeing_variation : float, optional
        The full range of the FWHM across a tile, as a fraction of that at the centre, up to 0.5. By default, 0.1 on a
        full tile, and in proportion to the side on another. With 0 the PSF is the same everywhere.
    psf_profile : {"moffat", "kolmogorov", "gaussians"}
        The last is a double Gaussian, as in SDSS.
    depth : float, optional
        The r magnitude, from 20 to 28, of a 5-sigma point source at the tile's central seeing. The other bands and the
        saturation level move with it. By default the noise is within 15% of DES's, whose depth is 25.04.
    stamps : int, optional
        Write this many bright labelled stamps, and no tiles. The options above, from `tiles` on, do not apply to them.
    seed : int
        The same seed gives the same result, with any number of workers.
    workers : int, optional
        Processes. By default, as many as the job's cores and memory allow.
    overwrite : bool
        Replace an existing output.
    progress : bool
        Show progress on the terminal.

    Returns
    -------
    pathlib.Path
        The path of catalog.fits, or of labels.csv.
    """
    require_extra("mock", "galsim")
    from faintmorph.mocksky.coadds import write_tile
    from faintmorph.mocksky.labelled import write_labelled
    from faintmorph.mocksky.psf_field import PSF_PROFILES
    from faintmorph.mocksky.truth import write_truth

    _check_limits(tiles=tiles, size=size, galaxies=galaxies, etg_share=etg_share, brightest=brightest)
    _check_limits(stars=stars, crowding=crowding, seeing=seeing_arcsec, seeing_variation=seeing_variation, depth=depth)
    _check_limits(stamps=stamps)
    require_seed(seed)
    require_choice("PSF profile", psf_profile, PSF_PROFILES)
    if galaxies is None:
        galaxies = tile_recipe.default_galaxies(size)
    if stars is None:
        stars = tile_recipe.default_stars(galaxies)
    if crowding is None:
        crowding = tile_recipe.default_crowding(size, galaxies)
    if seeing_variation is None:
        seeing_variation = tile_recipe.default_seeing_variation(size)
    if galaxies < (needed := crowding * tile_recipe.FEWEST_GALAXIES_IN_GROUP):
        raise SettingError(f"--crowding {crowding} needs --galaxies of {needed} or more for its groups, not {galaxies}")
    kind = "mock stamps" if stamps else "mock tiles"
    folder = claim_folder(output, kind, overwrite=overwrite)

    total = stamps or tiles * galaxies
    if workers is None and total <= _FEW_GALAXIES:
        workers = 1
    workers = worker_count(workers, _BYTES_PER_WORKER + (0 if stamps else _BYTES_PER_TILE_PIXEL * size**2))
    with write_folder(folder, kind) as scratch, progress_bar("Drawing", stamps or tiles, show=progress) as advance:
        scratch.mkdir()
        if stamps:
            write_labelled(scratch, stamps, seed, workers, advance)
        else:
            tasks: list[Task] = []
            for number in range(tiles):
                recipe = tile_recipe.TileRecipe(
                    number=number,
                    seed=seed,
                    side=size,
                    galaxies=galaxies,
                    etg_fraction=etg_share,
                    brightest=brightest,
                    stars=stars,
                    crowding=crowding,
                    seeing_arcsec=seeing_arcsec,
                    seeing_variation=seeing_variation,
                    psf_profile=psf_profile,
                    depth=depth,
                )
                tasks.append(partial(write_tile, scratch / "tiles", recipe))
            write_truth(scratch, list(map_in_order(tasks, workers=workers, advance=advance)), seed)
    table = folder / ("labels.csv" if stamps else "catalog.fits")
    say(progress, f"Wrote {total:,} mock galaxies: {table}, with their images beside it")
    return table
