"""`mock`: a synthetic survey, or a labelled sample, with known truth."""

from functools import partial
from pathlib import Path
from typing import Any

from astropy.table import Table, vstack

from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import SettingError, require_extra
from faintmorph.runtime.executors import map_in_order, worker_count
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import progress_bar, say

MAX_TILES, MIN_SIDE, MAX_SIDE, MAX_GALAXIES = 1000, 200, 12_000, 60_000

_FEW_GALAXIES = 500  # drawn sooner than workers would start
_UNITS = {"RA": "deg", "DEC": "deg", "MAG_AUTO_R": "mag", "FLUX_RADIUS_R": "pix"}
_ABOUT = {
    "MAG_AUTO_R": "True total magnitude",
    "FLUX_RADIUS_R": "Half-light radius after seeing, without noise",
    "TRUE_LTG": "1 = late type, 0 = early type, -1 = star",
    "TRUE_EDGE_ON": "1 = axis ratio below 0.25, 0 = above 0.4, -1 = between",
    "SERSIC_N": "Sersic index, for plain profiles",
}


def mock(
    output: PathLike,
    *,
    tiles: int = 1,
    size: int = 10_000,
    galaxies: int | None = None,
    etg_share: float = 0.5,
    brightest: float = 17.0,
    stamps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Write mock DES tiles to `output`/tiles, their galaxies to catalog.fits and their stars to stars.fits.

    Each tile is `size` pixels across and has `galaxies` galaxies from `brightest` to r = 21.5: by default as many as
    DES has in that area, and at least 20. With `stamps`, that many bright labelled stamps and a labels.csv are written
    instead, for `train`. Returns the path of the catalogue or label table.
    """
    require_extra("mock", "galsim")
    from faintmorph.mocksky.coadds import FULL_GALAXIES, FULL_SIDE, Plan, write_tile
    from faintmorph.mocksky.labelled import write_labelled

    galaxies = max(20, round(FULL_GALAXIES * (size / FULL_SIDE) ** 2)) if galaxies is None else galaxies
    limits = {
        "tiles": (tiles, 1, MAX_TILES),
        "size": (size, MIN_SIDE, MAX_SIDE),
        "galaxies": (galaxies, 1, MAX_GALAXIES),
        "etg-share": (etg_share, 0, 1),
        "brightest": (brightest, 12, 21.4),
        "stamps": (1 if stamps is None else stamps, 1, 10**6),
        "seed": (seed, 0, 2**63),
    }
    for name, (value, low, high) in limits.items():
        if not low <= value <= high:
            raise SettingError(f"--{name} must be from {low} to {high}, not {value}")
    folder = check_output(output, overwrite=overwrite, folder=True)
    worth_it = workers or (stamps or tiles * galaxies) > _FEW_GALAXIES
    count = worker_count(workers, 2**29 + (0 if stamps else 32 * size**2)) if worth_it else 1
    with atomic_write(folder) as scratch, progress_bar("Drawing", stamps or tiles, show=progress) as advance:
        scratch.mkdir()
        if stamps:
            write_labelled(scratch, stamps, seed, count, advance)
        else:
            plans = [Plan(number, size, galaxies, etg_share, brightest, seed) for number in range(tiles)]
            tasks: list[Any] = [partial(write_tile, scratch / "tiles", plan) for plan in plans]
            truth: Table = vstack(list(map_in_order(tasks, workers=count, advance=advance)))
            for column in truth.itercols():
                column.unit, column.description = _UNITS.get(column.name), _ABOUT.get(column.name)
            truth.meta.update(ORIGIN="faintmorph mock", SEED=seed)
            truth[truth["KIND"] != "star"].write(scratch / "catalog.fits")
            truth[truth["KIND"] == "star"].write(scratch / "stars.fits")
    table = folder / ("labels.csv" if stamps else "catalog.fits")
    say(
        progress,
        f"Wrote {stamps or tiles * galaxies:,} mock galaxies: {table}, with their images beside it",
    )
    return table
