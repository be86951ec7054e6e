"""`classify`: images, and perhaps a catalogue, to the morphology catalogue."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Table

from faintmorph._version import __version__
from faintmorph.api.array_field import as_tile
from faintmorph.api.image_inputs import model_files, without_earlier_catalogue
from faintmorph.api.inputs import option_files, tables_and_sidecars
from faintmorph.api.psf_option import PsfLike, read_psf
from faintmorph.api.remote_images import takes_urls
from faintmorph.catalogs.arrow import from_astropy, to_astropy
from faintmorph.catalogs.formats import TableLike
from faintmorph.catalogs.units import PIXELS
from faintmorph.catalogs.writing import check_table_limits, claim_table, write_table
from faintmorph.images.entries import UndecidedError
from faintmorph.images.files import TABLE_ENDINGS
from faintmorph.images.filters import REDDEST_NM, band_list, is_out_of_range
from faintmorph.images.inventory_table import inventory_table
from faintmorph.images.limits import ANGLES_ARCSEC, MAGNITUDES
from faintmorph.images.multiband import Overrides
from faintmorph.images.stretches import STRETCHES
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.images.tiles import Tile
from faintmorph.inference.model import load_model
from faintmorph.inference.priors import Priors
from faintmorph.measure.seeing import GivenPsf
from faintmorph.pipeline import summary
from faintmorph.pipeline.arrays_mode import ArraysMode
from faintmorph.pipeline.catalog_mode import CatalogMode
from faintmorph.pipeline.catalogue import Catalogue
from faintmorph.pipeline.detect_mode import DetectMode
from faintmorph.pipeline.footprints import TileListing, list_tiles
from faintmorph.pipeline.mode import Mode
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.radius_check import WrongRadiiError
from faintmorph.pipeline.running import Run, Shard
from faintmorph.pipeline.stamps_mode import STAMPS_PER_TASK, StampListing, StampsMode
from faintmorph.pipeline.targets import SKY, ColumnChoices, read_targets
from faintmorph.runtime.checkpoints import Checkpoints, FolderCheckpoints
from faintmorph.runtime.errors import InputError, SettingError, require_choice, require_within
from faintmorph.runtime.executors import worker_count
from faintmorph.runtime.guard import guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, absolute, as_list
from faintmorph.runtime.progress import say

_MOST_SHARDS = 100_000  # each looks for every other's mark when it ends


def _is_arrays(images: Any) -> bool:
    first = images[0] if isinstance(images, list | tuple) and images else images
    return isinstance(first, np.ndarray) and first.dtype.kind not in "USO"


def _require_suitable_psf(psf: GivenPsf, tiles: Sequence[Tile], options: Options) -> None:
    """Report once, and before any work, what would otherwise fail on every tile."""
    for bands, scale in dict.fromkeys((tuple(tile.bands), options.pixel_scale(tile)) for tile in tiles):
        for band in range(len(bands)):
            psf.for_band(band, bands, scale)


def _show_inventory(listing: StampListing | TileListing, saved: Path | None, workers: int | None, show: bool) -> None:
    """Print a dry run's inventory, and perhaps save it. That of many stamps is taken in full only to be saved."""
    if isinstance(listing, TileListing):
        inventory = listing.inventory
    else:
        inventory = listing.inventory(workers, None if saved else STAMPS_PER_TASK)
    say(show, *summary.inventory_lines(inventory))
    if isinstance(listing, StampListing) and not saved and len(listing.groups) > STAMPS_PER_TASK:
        say(show, f"Only the first {STAMPS_PER_TASK} of {len(listing.groups):,} stamps or sets of files were opened.")
    if saved:
        table = from_astropy(inventory_table(inventory))
        write_table(lambda: iter([table]), saved)
        say(show, f"Wrote {saved}. Edit its ROLE, FIELD and BAND if need be, and give it as IMAGES.")


def _listed_files(listing: StampListing | TileListing) -> Iterator[PathLike]:
    if isinstance(listing, StampListing):
        return (path for group in listing.groups for path in group.paths)
    parts = [listing.inventory.rest, *(field.entries for field in listing.inventory.fields)]
    return (entry.path for entries in parts for entry in entries)


def _check_inventory_output(path: PathLike, images: Any, overwrite: bool) -> Path:
    if _is_arrays(images):
        raise SettingError("arrays have no inventory to save")
    if not str(path).lower().endswith(TABLE_ENDINGS):
        raise InputError(path, f"must end in one of {', '.join(TABLE_ENDINGS)} to be read back as an inventory")
    return claim_table(path, overwrite=overwrite)


def _choose_mode(
    listing: StampListing | TileListing, catalog: TableLike | None, choices: ColumnChoices, options: Options
) -> Mode:
    """Open the catalogue, and plan the work."""
    if isinstance(listing, StampListing):
        return StampsMode(listing)
    index = listing.index(options.bands, linear=options.stretch == "linear")
    options = replace(options, bands=tuple(index.bands))
    if options.psf:
        _require_suitable_psf(options.psf, index.tiles, options)
    if catalog is None:
        return DetectMode(index, options)
    frames = (SKY, PIXELS) if index.has_wcs else (PIXELS, SKY)
    return CatalogMode(read_targets(catalog, choices, options.survey or index.survey, frames), index, options)


def _recorded_options(mode: Mode, catalog: TableLike | None, choices: ColumnChoices, priors: Priors) -> dict[str, Any]:
    """The options that affect the result, for the catalogue's header."""
    options = mode.options
    recorded = {
        "mode": mode.name,
        "bands": ",".join(options.bands),
        "survey": options.survey and options.survey.name,
        "stretch": options.stretch,
        **asdict(priors),
        **{f"{role}_column": name for role, name in asdict(choices).items() if name},
    }
    given = {"psf": options.psf and Path(options.psf.name).name, **options.overrides._asdict()}
    recorded |= {name: value for name, value in given.items() if value is not None}
    if isinstance(catalog, str | os.PathLike):
        recorded["catalog"] = Path(catalog).name
    return recorded


def _manifest(mode: Mode, recorded: dict[str, Any]) -> dict[str, Any]:
    """Everything that must be the same for a run to go on from its checkpoints."""
    survey = mode.options.survey
    return {
        "version": __version__,
        "model": mode.options.model.hash,
        "survey profile": survey and asdict(survey),
        **{key.replace("_", "-"): recorded[key] for key in ("mode", "bands", "stretch")},
        "psf": mode.options.psf and mode.options.psf.summary(),
        "zero-point": mode.options.overrides.zero_point,
        "pixel-scale": mode.options.overrides.pixel_scale_arcsec,
        **mode.identity(),
    }


@guarded
@takes_urls
def classify(
    images: PathLike | Sequence[PathLike] | np.ndarray | Sequence[np.ndarray],
    output: PathLike | None = None,
    *,
    catalog: TableLike | None = None,
    stamps: bool = False,
    detect: bool = False,
    survey: PathLike | Survey | None = None,
    bands: str | Sequence[str] | None = None,
    stretch: str | None = None,
    psf: PsfLike | None = None,
    psf_column: str | None = None,
    zero_point: float | None = None,
    pixel_scale_arcsec: float | None = None,
    model: PathLike | None = None,
    etg_share: float | None = None,
    edge_on_share: float | None = None,
    ra_column: str | None = None,
    dec_column: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    id_column: str | None = None,
    mag_column: str | None = None,
    radius_column: str | None = None,
    radius_unit: str | None = None,
    keep: str | Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    shard: str | tuple[int, int] | None = None,
    partial: bool = False,
    dry_run: bool = False,
    inventory: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    load: bool = True,
) -> Table:
    """Say of each galaxy whether it is early or late type, and whether it is edge-on.

    Parameters
    ----------
    images : path, list of paths, or arrays
        Files, folders, "file.fits[2]" for one HDU, a list of files, or an `inventory` that was saved. Each may be a URL
        (https:// or s3://), given as text. Or postage stamps in linear flux,
        shaped (y, x), (n, y, x) or (n, band, y, x), also with the bands last, or a list of stamps of any sizes.
        With `detect`, or a `catalog` of x and y, an array is one field: (y, x) or (band, y, x).
        Arrays are not changed.
    output : path, optional
        The catalogue to write. Its ending picks the format.
    catalog : path or table, optional
        Each row is a galaxy, found by WCS or by its x and y.
        Files need exactly one of `catalog`, `stamps` and `detect`.
    stamps : bool
        Each file, or set of one file a band, or plane of a stack, shows one centred galaxy.
    detect : bool
        Find the galaxies first.
    survey : str, path or Survey, optional
        A survey profile, if the headers do not tell.
    bands : str or list of str, optional
        By default g, r and i, or else the optical bands that there are, or else the near-infrared ones.
    stretch : {"sdss", "legacy", "efigi", "linear"}, optional
        How JPEG, PNG or other 8-bit images were stretched for display.
    psf : float, (float, float), dict, path or array, optional
        A FWHM in arcsec (in pixels for images with no scale), a FWHM and a Moffat beta, a FWHM for each band, as in
        ``{"g": 1.1, "r": 0.9}``, or an image of a star: (y, x), or (band, y, x). By default it comes from the files or
        from the images' own stars.
    psf_column : str, optional
        The catalogue's column of the FWHM at each galaxy.
    zero_point, pixel_scale_arcsec : float, optional
        Those of the reference band, in place of the header's.
    model : path, optional
        A model folder, in place of the shipped one.
    etg_share, edge_on_share : float, optional
        The fractions of early types and of edge-on galaxies that the probabilities are to assume. By default they are
        those of a magnitude-limited survey, in which early types are rarer among faint galaxies.
    ra_column, dec_column, x_column, y_column, id_column, mag_column, radius_column : str, optional
        The catalogue's columns, if their names are unusual. "none" does without a column.
    radius_unit : str, optional
        The unit of the catalogue's half-light radii, if the table does not say.
    keep : str or list of str
        Further columns to copy, or "all".
    workers : int, optional
        Processes. By default, as many as the job's cores and memory allow.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    shard : str or (int, int), optional
        Do part I of N. The last shard to finish writes the catalogue, and the others return an empty table.
    partial : bool
        Write and return the catalogue even if tiles fail, with `COMPLETE` false in its header.
    dry_run : bool
        Classify nothing, and return a table of the tasks and their problems. `progress` prints the inventory.
    inventory : path, optional
        Do a dry run, and save here the role, field and band of every file and HDU, as a table to edit.
    overwrite : bool
        Replace an existing output.
    progress : bool
        Show a progress bar, and print a summary.
    load : bool
        If false, the table has the header but no rows, which saves memory when they go to `output`.

    Returns
    -------
    astropy.table.Table
        The catalogue, with one row for each galaxy.

    Raises
    ------
    IncompleteRunError
        If tiles fail, once the others are done.
    """
    arguments = dict(locals())
    started = time.perf_counter()
    arrays = _is_arrays(images)
    modes = (catalog is not None) + stamps + detect
    if modes > 1 or not (modes or arrays):
        raise SettingError("give exactly one of --catalog, --stamps and --detect")
    if refused := list(filter(is_out_of_range, band_list(bands))):
        raise SettingError(f"band {refused[0]} is not optical, nor near-infrared up to {REDDEST_NM / 1000:g} microns")
    images = images if arrays else as_list(images)
    protect_inputs(
        () if arrays else as_list(images), tables_and_sidecars([catalog]), option_files(psf, survey), model_files(model)
    )
    saved = None if inventory is None else _check_inventory_output(inventory, images, overwrite)
    dry_run = dry_run or saved is not None
    part = Shard.parse(shard)
    require_within("the number of shards", part.count, 1, _MOST_SHARDS)
    if part.count > 1 and (output is None or arrays):
        raise SettingError("shards need image files, and the same output for all of them")
    if arrays and (detect or catalog is not None):
        with as_tile(images, band_list(bands)) as tile:
            arguments.update(images=tile, scheduler=None)  # no other machine could read the file
            return classify(**arguments)
    if stretch:
        require_choice("stretch", stretch, STRETCHES)
    priors = Priors(etg_share, edge_on_share)
    if catalog is None and (psf_column or x_column or y_column):
        raise SettingError("--psf-column, --x-column and --y-column name columns of --catalog")
    require_within("the zero point, a finite magnitude,", zero_point, *MAGNITUDES)
    if not (pixel_scale_arcsec is None or pixel_scale_arcsec > 0):
        raise SettingError(f"the pixel scale must be above 0, not {pixel_scale_arcsec}")
    require_within("the pixel scale", pixel_scale_arcsec, *ANGLES_ARCSEC)
    if workers is not None:
        worker_count(workers)
    target = None if output is None else Path(output)
    if target:
        check_table_limits(target, [])
        if not dry_run:
            claim_table(target, overwrite=overwrite, shard=(part.number, part.count))
    opened = load_model(model)
    options = Options(
        model_folder=opened.folder if model else None,
        bands=tuple(band_list(bands)),
        survey=load_survey(survey) if survey else None,
        stretch=stretch,
        psf=None if psf is None else read_psf(psf),
        overrides=Overrides(zero_point, pixel_scale_arcsec),
    )
    choices = ColumnChoices(
        ra_column,
        dec_column,
        id_column,
        mag_column,
        radius_column,
        radius_unit,
        as_list(keep, split=True),
        x_column,
        y_column,
        psf_column,
    )
    if scheduler and not arrays:  # the workers have folders of their own
        images = list(map(absolute, as_list(images)))

    if arrays:
        mode: Mode = ArraysMode(images, options)
    else:
        paths = as_list(images)
        listing = (
            StampListing(paths, options)
            if stamps
            else list_tiles(paths, options.survey, options.bands, workers, progress=progress)
        )
        protect_inputs(without_earlier_catalogue(_listed_files(listing), output))
        if dry_run:
            _show_inventory(listing, saved, workers, progress)
        mode = _choose_mode(listing, catalog, choices, options)
    if target and isinstance(mode, CatalogMode):
        check_table_limits(target, mode.targets.copied.column_names, len(mode.targets))
    if dry_run:
        table, lines = summary.plan(mode, workers)
        say(progress, *lines)
        return table

    recorded = _recorded_options(mode, catalog, choices, priors)
    checkpoints = Checkpoints()
    if target and not arrays and (len(mode.units) > 1 or mode.problems or part.count > 1):
        checkpoints = FolderCheckpoints(target, _manifest(mode, recorded), restart=overwrite)
    run = Run(mode, checkpoints, part)
    try:
        run.execute(workers=workers, scheduler=scheduler, progress=progress)
    except WrongRadiiError, UndecidedError:
        checkpoints.discard()  # or the run with the right unit or stretch would be refused as a changed one
        raise

    with checkpoints.lock():
        pending = run.other_shards_pending()
        if not partial:
            run.require_complete()
        if pending:
            say(
                progress, *mode.notes, f"This shard is done. The last of the other {pending} to finish writes {target}."
            )
            return Table()
        catalogue = Catalogue(run.merge(), opened, priors.for_recipe(opened.settings.recipe))
        if not partial:
            run.require_complete()
        header = catalogue.header(recorded, run.failures)
        if target:
            write_table(catalogue.batches, target, header)

    say(progress, *summary.usage_lines(mode), *checkpoints.notes, *mode.notes, *summary.psf_line(catalogue))
    say(progress, summary.counts_line(catalogue, header, time.perf_counter() - started))
    if target:
        say(progress, f"Wrote {target}")
    if run.failures:
        say(progress, str(run.incomplete_error(target)))
    else:
        checkpoints.discard()
    return to_astropy(pa.concat_tables(catalogue.batches()), header) if load else Table(meta=header)
