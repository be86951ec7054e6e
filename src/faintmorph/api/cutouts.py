"""`cutouts`: a FITS stamp for each row of a catalogue, and a label table for `train`."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import LABELS, find_column
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.writing import write_table
from faintmorph.images.headers import band_list
from faintmorph.images.limits import MAX_STAMP_SIDE
from faintmorph.images.surveys import Survey, built_in, load_survey
from faintmorph.pipeline.footprints import build_index
from faintmorph.pipeline.targets import ColumnChoices, read_targets
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import IncompleteRunError, SettingError
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import progress_bar, say
from faintmorph.samples.extraction import (
    cut_from_images,
    fetch_from_service,
    stamp_file_names,
)

_COPIED = {**LABELS, "z": ["z", "z_spec", "redshift"]}
_UNFINISHED = "INCOMPLETE.txt"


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
    """Write `output`/images/*.fits and labels.csv, from local `images` or from a `layer` of the Legacy Surveys service.

    Returns the label table, which copies any labels that the catalogue has. Rows with no stamp are in skipped.csv, with
    the cause. If tiles or downloads fail, the rest is written and `IncompleteRunError` is raised; call it again to go
    on.
    """
    if bool(images) == bool(layer) or output is None:
        raise SettingError("give an output folder, and either images or --layer")
    if size is not None and not 5 <= size <= MAX_STAMP_SIDE:
        raise SettingError(f"the size must be from 5 to {MAX_STAMP_SIDE} pixels, not {size}")
    if service and not re.match(r"https?://[^/\s]", service):
        raise SettingError(f"the service must be an http or https address, not {service!r}")
    folder = check_output(output, overwrite=overwrite or Path(output, _UNFINISHED).exists(), folder=True)
    profile, wanted = load_survey(survey) if survey else None, band_list(bands)
    index = build_index(as_list(images), profile, wanted, workers) if images else None
    source = open_table(catalog)
    labels = {name: found for name, aliases in _COPIED.items() if (found := find_column(source, aliases))}
    choices = ColumnChoices(
        ra_column, dec_column, id_column, "none", "none" if size else radius_column, radius_unit, list(labels.values())
    )
    galaxies = read_targets(source, choices, profile or (index.survey if index else built_in()["legacy"]))
    ids = galaxies.copied[galaxies.id] if galaxies.id else pa.array(np.arange(1, len(galaxies) + 1))
    names = stamp_file_names(ids.to_pylist())

    with atomic_write(folder) as scratch, progress_bar("Cutting", len(galaxies), show=progress) as advance:
        (scratch / "images").mkdir(parents=True)
        files = [scratch / "images" / name for name in names]
        if index:
            causes, failures = cut_from_images(index, galaxies, size, files, workers, advance)
        else:
            usual = "gri" if str(layer).startswith("des") else "grz"
            causes, failures = fetch_from_service(
                service, str(layer), "".join(wanted) or usual, galaxies, size, files, advance
            )
        columns = {"file": pa.array([f"images/{name}" for name in names], pa.string()), "id": ids}
        columns |= {name: pa.nulls(len(names), pa.int8()) for name in ("ltg", "edge_on")}
        for name, found in labels.items():
            values = galaxies.copied[found]
            unknown = name in ("ltg", "edge_on") and pa.types.is_signed_integer(values.type)
            columns[name] = pc.if_else(pc.less(values, 0), None, values) if unknown else values
        table = pa.table({**columns, "ra": galaxies.ra, "dec": galaxies.dec})
        made = np.array([not cause for cause in causes], bool)
        skipped = table.select(["id", "ra", "dec"]).append_column("cause", pa.array(causes, pa.string())).filter(~made)
        write_table(lambda: [table.filter(made)], scratch / "labels.csv")
        write_table(lambda: [skipped], scratch / "skipped.csv")
        if failures:
            (scratch / _UNFINISHED).write_text("\n".join(failures) + "\n", "utf-8")
    say(progress, f"Wrote {made.sum():,} stamps and {folder / 'labels.csv'}; {len(skipped):,} rows are in skipped.csv")
    if failures:
        raise IncompleteRunError(
            f"{len(failures)} failed, the first being {failures[0]}. Run the same command to go on"
        )
    (folder / _UNFINISHED).unlink(missing_ok=True)
    return to_astropy(table.filter(made))
