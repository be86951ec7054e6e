"""`cutouts`: a FITS stamp for each row of a catalogue, and a label table for `train`."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table

from faintmorph._version import __version__
from faintmorph.api.inputs import option_files, tables_and_sidecars
from faintmorph.api.remote_images import takes_urls
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import LABELS, REDSHIFTS, find_column, find_redshift
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.writing import write_table
from faintmorph.images.filters import band_list
from faintmorph.images.limits import MAX_STAMP_SIDE, MIN_SIDE
from faintmorph.images.surveys import Survey, built_in, load_survey
from faintmorph.pipeline.footprints import TileIndex, build_index
from faintmorph.pipeline.targets import ColumnChoices, TargetList, read_targets
from faintmorph.runtime.atomic import real_path, write_errors
from faintmorph.runtime.checkpoints import FolderCheckpoints
from faintmorph.runtime.errors import IncompleteRunError, InputError, OutputError, SettingError, printable
from faintmorph.runtime.folder_record import FolderRecord
from faintmorph.runtime.folders import publish
from faintmorph.runtime.guard import claim_folder, guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import progress_bar, say
from faintmorph.runtime.remote.urls import without_secrets
from faintmorph.samples.extraction import StampReport, StampRequest, cut_from_images, stamp_file_names
from faintmorph.samples.typed_labels import LABELS_FILE, MERGED_FILES, SET_ASIDE_FILE, TypedLabels

_CLASSES = ("ltg", "edge_on")  # every label table has these, even if they are empty
_OWN_COLUMNS = ["file", "id", "ra", "dec", "z", *LABELS]
_UNFINISHED = "INCOMPLETE.txt"
_KIND = "cutouts"
_STAGED = ".stamps"  # in the work folder; it is hidden, so that no search for images finds it


def _label_columns(reader: TableReader) -> dict[str, str]:
    """For each column to copy that the catalogue has, its name there."""
    found = {label: find_column(reader, aliases) for label, aliases in LABELS.items()}
    found["z"] = find_redshift(reader, REDSHIFTS)
    return {label: column for label, column in found.items() if column}


def _label_table(galaxies: TargetList, label_columns: dict[str, str]) -> pa.Table:
    """A row for every galaxy, with the file that its stamp is to have. Rows are numbered if they have no ids."""
    ids = galaxies.copied[galaxies.id] if galaxies.id else pa.array(np.arange(1, len(galaxies) + 1))
    files = [f"images/{name}" for name in stamp_file_names(ids.to_pylist())]
    columns = {"file": pa.array(files, pa.string()), "id": ids}
    columns |= {label: pa.nulls(len(galaxies), pa.int8()) for label in _CLASSES}
    for label, column in label_columns.items():
        values = galaxies.copied[column]
        if label in _CLASSES and pa.types.is_signed_integer(values.type):
            values = pc.if_else(pc.less(values, 0), None, values)  # a negative class is an unknown one
        columns[label] = values
    return pa.table({**columns, "ra": galaxies.ra, "dec": galaxies.dec})


def _split_off_skipped(table: pa.Table, causes: list[str]) -> tuple[pa.Table, pa.Table]:
    """The rows that have a stamp; and the id, position and cause of those that have none."""
    has_stamp = np.array([not cause for cause in causes], bool)
    with_causes = table.select(["id", "ra", "dec"]).append_column(
        "cause", pa.array(map(printable, causes), pa.string())
    )
    return table.filter(has_stamp), with_causes.filter(~has_stamp)


def _without_own_stamps(index: TileIndex, folder: Path) -> TileIndex:
    """The tiles, less the stamps of an earlier run, which are found if the output lies in a folder of images."""
    own, tops = set(FolderRecord(folder).names(_KIND)), {folder.absolute(), real_path(folder)}
    stamps = {str(top / name) for top in tops for name in own}
    tiles = [each for each in index.footprints if stamps.isdisjoint(each.tile.paths)]
    return replace(index, footprints=tiles or index.footprints)


def _stage_tables(
    table: pa.Table, report: StampReport, typed: TypedLabels, staged: Path
) -> tuple[pa.Table, pa.Table, int]:
    """Write the tables beside the new stamps. Returns the rows with stamps, the labels, and the number set aside."""
    cut, skipped = _split_off_skipped(table, report.causes)
    wanted = {staged / file for file in cut["file"].to_pylist()}
    for file in list(staged.rglob("*")):
        if file.is_file() and file not in wanted:  # as a failed tile or a kill leaves
            file.unlink()
    labels, set_aside = typed.write(cut, staged)
    write_table(lambda: [skipped], staged / "skipped.csv")
    if report.failures:
        (staged / _UNFINISHED).write_text(printable("\n".join(report.failures)) + "\n", "utf-8")
    return cut, labels, set_aside


@guarded
@takes_urls
def cutouts(
    images: PathLike | Sequence[PathLike] | None = None,
    output: PathLike | None = None,
    *,
    catalog: TableLike,
    layer: str | None = None,
    size: int | None = None,
    bands: str | Sequence[str] | None = None,
    survey: PathLike | Survey | None = None,
    service: str | None = None,
    ra_column: str | None = None,
    dec_column: str | None = None,
    id_column: str | None = None,
    radius_column: str | None = None,
    radius_unit: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Table:
    """Write a FITS stamp for each row of a catalogue, and a label table that `train` takes.

    Parameters
    ----------
    images : path or list of paths, optional
        Files and folders to cut from. Give either these or `layer`.
    output : path
        The folder to write images/*.fits and labels.csv in. Rows with no stamp go to skipped.csv, with the cause.
    catalog : path or table
        Each row is a galaxy. Any labels and redshifts that it has are copied.
    layer : str, optional
        Download from this layer of the Legacy Surveys service, such as "des-dr1" or "ls-dr10".
    size : int, optional
        Pixels a side. By default 20 half-light radii. If the catalogue has no radii, they are measured on local images,
        and a download is 257 pixels across.
    bands : str or list of str, optional
        By default g, r and i, or else the optical bands that there are. For a layer other than SDSS's, g, r and z. A
        layer that lacks one of them gives its usual bands instead, and each stamp's ``BANDS`` card names what came.
    survey : str, path or Survey, optional
        A survey profile, if the headers do not tell.
    service : str, optional
        The address of a mirror of the service.
    ra_column, dec_column, id_column, radius_column : str, optional
        The catalogue's columns, if their names are unusual. "none" does without a column.
    radius_unit : str, optional
        The unit of the catalogue's half-light radii, if the table does not say.
    workers : int, optional
        Processes for local images. By default, as many as the job's cores and memory allow.
    overwrite : bool
        Write in a folder that is not empty. Earlier stamps there go, and what was typed into labels.csv is kept.
    progress : bool
        Show a progress bar, and print a summary.

    Returns
    -------
    astropy.table.Table
        The label table, with one row for each stamp.

    Raises
    ------
    IncompleteRunError
        If tiles or downloads fail, once the rest is written. The same call then goes on.
    """
    if bool(images) == bool(layer) or output is None:
        raise SettingError("give an output folder, and either images or --layer")
    if size is not None and not MIN_SIDE <= size <= MAX_STAMP_SIDE:
        raise SettingError(f"the size must be from {MIN_SIDE} to {MAX_STAMP_SIDE} pixels, not {size}")
    if service and not re.match(r"https?://[^/\s]", service):
        raise SettingError("the service must be an http or https address")
    paths = as_list(images) if images else []
    protect_inputs(paths, tables_and_sidecars([catalog]), option_files(survey))
    resuming = Path(output, _UNFINISHED).exists()
    folder = claim_folder(output, _KIND, overwrite=overwrite or resuming, merged=MERGED_FILES)
    TypedLabels(folder, _OWN_COLUMNS)  # a table that cannot be read is reported before the work
    profile = load_survey(survey) if survey else None
    band_names = band_list(bands)
    index = build_index(paths, profile, band_names, workers, progress=progress) if paths else None
    index = index and _without_own_stamps(index, folder).on_sky("cutouts finds galaxies only by RA and Dec")
    protect_inputs(path for tile in (index.tiles if index else ()) for path in tile.paths)

    reader = open_table(catalog)
    label_columns = _label_columns(reader)
    choices = ColumnChoices(
        ra=ra_column,
        dec=dec_column,
        id=id_column,
        magnitude="none",
        radius="none" if size else radius_column,
        radius_unit=radius_unit,
        keep=list(label_columns.values()),
    )
    galaxies = read_targets(reader, choices, profile or (index.survey if index else built_in()["legacy"]))
    table = _label_table(galaxies, label_columns)
    remarks: list[str] = []

    files = table["file"].to_pylist()
    manifest = {
        "version": __version__,
        "catalogue": hashlib.sha256(repr((galaxies.digest(), files)).encode()).hexdigest()[:16],
        "size": size,
        "bands": "".join(band_names),
        "layer": layer,
        "service": service and without_secrets(service),
        "survey profile": profile and asdict(profile),
    }
    checkpoints = FolderCheckpoints(folder, manifest, restart=overwrite)
    staged = checkpoints.folder.absolute() / _STAGED
    request = StampRequest(galaxies, [staged / file for file in files], size, checkpoints, [folder / f for f in files])

    with write_errors(folder, staged), progress_bar("Cutting", len(galaxies), show=progress) as advance:
        (staged / "images").mkdir(parents=True, exist_ok=True)
        if index:
            report = cut_from_images(request, index, workers, advance)
        else:
            from faintmorph.samples.cutout_service import fetch_from_service  # local images do without httpx

            try:
                report, remarks = fetch_from_service(request, service, str(layer), band_names, advance)
            except InputError as error:
                if not isinstance(error, OutputError):
                    checkpoints.discard()  # or the run with the right layer would be refused as a changed one
                raise
        cut, labels, set_aside = _stage_tables(table, report, TypedLabels(folder, _OWN_COLUMNS), staged)
    kept = set(cut["file"].to_pylist())
    publish(staged, folder, _KIND, kept=kept, merged=MERGED_FILES, unfinished=bool(report.failures))

    if set_aside:
        remarks.append(f"What you typed for {set_aside:,} rows that now have no stamp is in {folder / SET_ASIDE_FILE}")
    say(progress, *checkpoints.notes, *remarks)
    skipped = len(table) - len(cut)
    say(progress, f"Wrote {len(cut):,} stamps and {folder / LABELS_FILE}; {skipped:,} rows are in skipped.csv")
    if report.failures:
        raise IncompleteRunError(
            f"{len(report.failures)} failed, the first being {report.failures[0]}. Run the same command to go on"
        )
    (folder / _UNFINISHED).unlink(missing_ok=True)
    checkpoints.discard()
    return to_astropy(labels)
