"""`classify`: images, and perhaps a catalogue, to the morphology catalogue."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Table

from faintmorph._version import __version__
from faintmorph.api.array_field import as_tile
from faintmorph.api.psf_option import PsfLike, read_psf
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.formats import TableLike
from faintmorph.catalogs.units import PIXELS
from faintmorph.catalogs.writing import check_row_limit, check_table_output, write_table
from faintmorph.images.headers import band_list
from faintmorph.images.multiband import Overrides
from faintmorph.images.stretches import STRETCHES
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.images.tiles import Tile
from faintmorph.inference.model import load_model
from faintmorph.inference.priors import require_share
from faintmorph.measure.seeing import GivenPsf
from faintmorph.pipeline import summary
from faintmorph.pipeline.catalog_mode import CatalogMode
from faintmorph.pipeline.catalogue import Catalogue
from faintmorph.pipeline.footprints import build_index
from faintmorph.pipeline.mode import Mode, Options
from faintmorph.pipeline.radius_check import WrongRadiiError
from faintmorph.pipeline.running import Run, Shard
from faintmorph.pipeline.stamps_mode import ArraysMode, StampsMode
from faintmorph.pipeline.targets import SKY, ColumnChoices, read_targets
from faintmorph.runtime.checkpoints import Checkpoints, FolderCheckpoints
from faintmorph.runtime.errors import SettingError, require_choice
from faintmorph.runtime.executors import worker_count
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say


def _is_arrays(images: Any) -> bool:
    first = images[0] if isinstance(images, list | tuple) and images else images
    return isinstance(first, np.ndarray) and first.dtype.kind not in "USO"


def _require_suitable_psf(psf: GivenPsf, tiles: Sequence[Tile], options: Options) -> None:
    """Report once, and before any work, what would otherwise fail on every tile."""
    for bands, scale in dict.fromkeys((tuple(tile.bands), options.pixel_scale(tile)) for tile in tiles):
        for band in range(len(bands)):
            psf.for_band(band, bands, scale)


def _choose_mode(
    images: Any, catalog: TableLike | None, detect: bool, choices: ColumnChoices, options: Options, workers: int | None
) -> Mode:
    """Open the images and the catalogue, and plan the work."""
    if _is_arrays(images):
        return ArraysMode(images, options)
    if catalog is None and not detect:
        return StampsMode(as_list(images), options)
    index = build_index(as_list(images), options.survey, options.bands, workers)
    options = replace(options, bands=tuple(index.bands))
    if options.psf:
        _require_suitable_psf(options.psf, index.tiles, options)
    if detect:
        from faintmorph.pipeline.detect_mode import DetectMode  # the other modes do without sep and SciPy

        return DetectMode(index, options)
    frames = (SKY, PIXELS) if index.has_wcs else (PIXELS, SKY)
    return CatalogMode(read_targets(catalog, choices, options.survey or index.survey, frames), index, options)


def _recorded_options(
    mode: Mode, catalog: TableLike | None, choices: ColumnChoices, etg_share: float
) -> dict[str, Any]:
    """The options that affect the result, for the catalogue's header."""
    options = mode.options
    recorded = {
        "mode": mode.name,
        "bands": ",".join(options.bands),
        "survey": options.survey and options.survey.name,
        "stretch": options.stretch,
        "etg_share": etg_share,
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
        **{key.replace("_", "-"): recorded[key] for key in ("mode", "bands", "stretch", "etg_share")},
        "psf": mode.options.psf and mode.options.psf.summary(),
        "zero-point": mode.options.overrides.zero_point,
        "pixel-scale": mode.options.overrides.pixel_scale_arcsec,
        **mode.identity(),
    }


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
    etg_share: float = 0.5,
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
    overwrite: bool = False,
    progress: bool = False,
    load: bool = True,
) -> Table:
    """Say of each galaxy whether it is early or late type, and whether it is edge-on.

    Parameters
    ----------
    images : path, list of paths, or arrays
        Files and folders. Or postage stamps in linear flux, shaped (y, x), (n, y, x) or (n, band, y, x), or a list of
        stamps of any sizes. With `detect`, or a `catalog` of x and y, an array is one field: (y, x) or (band, y, x).
        Arrays are not changed.
    output : path, optional
        The catalogue to write. Its ending picks the format.
    catalog : path or table, optional
        Each row is a galaxy, found by WCS or by its x and y.
        Files need exactly one of `catalog`, `stamps` and `detect`.
    stamps : bool
        Each file, or set of one file a band, shows one centred galaxy.
    detect : bool
        Find the galaxies first.
    survey : str, path or Survey, optional
        A survey profile, if the headers do not tell.
    bands : str or list of str, optional
        By default g, r and i, or else the optical bands that there are.
    stretch : {"sdss", "legacy", "efigi", "linear"}, optional
        How JPEG or PNG images were stretched for display.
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
    etg_share : float
        The fraction of early types that the probabilities are to assume.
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
        Classify nothing, and return a table of the tasks and their problems.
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
    part = Shard.parse(shard)
    if part.count > 1 and (output is None or arrays):
        raise SettingError("shards need image files, and the same output for all of them")
    if arrays and (detect or catalog is not None):
        with as_tile(images, band_list(bands)) as tile:
            arguments.update(images=tile, scheduler=None)  # no other machine could read the file
            return classify(**arguments)
    if stretch:
        require_choice("stretch", stretch, STRETCHES)
    require_share(etg_share)
    if catalog is None and (psf_column or x_column or y_column):
        raise SettingError("--psf-column, --x-column and --y-column name columns of --catalog")
    if not (zero_point is None or math.isfinite(zero_point)):
        raise SettingError(f"the zero point must be a finite magnitude, not {zero_point}")
    if not (pixel_scale_arcsec is None or 0 < pixel_scale_arcsec < math.inf):
        raise SettingError(f"the pixel scale must be above 0, not {pixel_scale_arcsec}")
    if workers is not None:
        worker_count(workers)
    target = check_table_output(output, overwrite=overwrite or dry_run) if output is not None else None
    opened = load_model(model)
    if model:
        opened.session  # noqa: B018  (a damaged model is reported now, not by every task)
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
        images = [Path(path).absolute() for path in as_list(images)]

    mode = _choose_mode(images, catalog, detect, choices, options, workers)
    if target and isinstance(mode, CatalogMode):
        check_row_limit(target, len(mode.targets))
    if dry_run:
        table, lines = summary.plan(mode, workers)
        say(progress, *lines)
        return table

    recorded = _recorded_options(mode, catalog, choices, etg_share)
    checkpoints = Checkpoints()
    if target and not arrays and (len(mode.units) > 1 or mode.problems or part.count > 1):
        checkpoints = FolderCheckpoints(target, _manifest(mode, recorded), restart=overwrite)
    run = Run(mode, checkpoints, part)
    try:
        run.execute(workers=workers, scheduler=scheduler, progress=progress)
    except WrongRadiiError:
        checkpoints.discard()  # or the run with the right unit would be refused as a changed one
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
        catalogue = Catalogue(run.merge(), opened, etg_share)
        if not partial:
            run.require_complete()
        header = catalogue.header(recorded, run.failures)
        if target:
            write_table(catalogue.batches, target, header)

    say(progress, *checkpoints.notes, *mode.notes, *summary.psf_line(catalogue))
    say(progress, summary.counts_line(catalogue, header, time.perf_counter() - started))
    if target:
        say(progress, f"Wrote {target}")
    if run.failures:
        say(progress, str(run.incomplete_error(target)))
    else:
        checkpoints.discard()
    return to_astropy(pa.concat_tables(catalogue.batches()), header) if load else Table(meta=header)
