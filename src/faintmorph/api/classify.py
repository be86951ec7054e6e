"""`classify`: images, and perhaps a catalogue, to the morphology catalogue."""

import json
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
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.formats import TableLike
from faintmorph.catalogs.writing import check_row_limit, check_table_output, write_table
from faintmorph.images.headers import band_list
from faintmorph.images.stretches import STRETCHES
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.inference.model import Model, load_model
from faintmorph.inference.priors import require_share
from faintmorph.pipeline import jobs
from faintmorph.pipeline.catalogue import FORMAT_VERSION, Catalogue
from faintmorph.pipeline.footprints import build_index
from faintmorph.pipeline.running import Shard, local_workers, other_shards_pending, run_job, stored_result
from faintmorph.pipeline.targets import ColumnChoices, read_targets
from faintmorph.pipeline.tasks import Options
from faintmorph.runtime.checkpoints import Checkpoints, FolderCheckpoints
from faintmorph.runtime.errors import IncompleteRunError, SettingError, require_choice
from faintmorph.runtime.executors import worker_count
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say

_NAMED_FAILURES = 20


def _is_arrays(images: Any) -> bool:
    first = images[0] if isinstance(images, list | tuple) and images else images
    return isinstance(first, np.ndarray) and first.dtype.kind not in "USO"


def _dry_run(job: jobs.Job, bands: Sequence[str], workers: int | None, progress: bool) -> Table:
    rows = [(name, 0, "", cause) for name, cause in job.problems.items()]
    for unit in job.units:
        absent = [band for band in bands if unit.bands.strip(",") and band not in unit.bands.split(",")]
        rows.append((unit.name, unit.size, unit.bands, f"lacks band {', '.join(absent)}" if absent else ""))
    count = local_workers(job, job.units, workers)
    seconds = 1 + sum(unit.seconds for unit in job.units) / count
    table = Table(rows=rows or None, names=("TILE", "GALAXIES", "BANDS", "PROBLEM"), dtype=(str, int, str, str))
    table.meta.update(SECONDS=round(seconds), WORKERS=count, NPROBLEM=len(job.problems))
    duration = (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )
    say(progress, *job.notes, *(f"{name}: {problem}" for name, _, _, problem in rows if problem))
    say(progress, f"{len(job.units):,} tasks. Estimated time: {duration} with {count} worker(s). Nothing was written.")
    return table


def _header(model: Model, etg_share: float, recorded: dict[str, Any], failures: dict[str, str]) -> dict[str, Any]:
    prior = "ETG and LTG are equally common" if etg_share == 0.5 else f"a share of {etg_share:g} is ETG"
    return {
        "CREATOR": "faintmorph",
        "VERSION": __version__,
        "FMFORMAT": FORMAT_VERSION,
        "MODEL": model.hash,
        "RECIPE": model.settings.recipe,
        "THR_LTG": model.settings.thresholds["ltg"],
        "THR_EDGE": model.settings.thresholds["edge_on"],
        "ETGSHARE": etg_share,
        "PRIOR": f"Probabilities assume that {prior}, and that edge-on and not edge-on are equally common",
        "OPTIONS": json.dumps(recorded, default=str),
        "COMPLETE": not failures,
        **({"FAILED": f"INCOMPLETE: these tiles are missing or failed: {', '.join(failures)}"} if failures else {}),
    }


def _incomplete(failures: dict[str, str], store: Checkpoints, written: Path | None) -> IncompleteRunError:
    named = [cause if name in cause else f"{name}: {cause}" for name, cause in list(failures.items())[:_NAMED_FAILURES]]
    more = f"; and {len(failures) - len(named)} more, which --dry-run lists" * (len(failures) > len(named))
    kept = (
        "Finished tiles are kept, and the same command redoes only these"
        if isinstance(store, FolderCheckpoints)
        else ""
    )
    advice = f"{written} is incomplete" if written else "--partial writes the catalogue without them"
    return IncompleteRunError(
        f"{len(failures)} tile(s) failed: {'; '.join(named)}{more}. {kept}{'; ' * bool(kept)}{advice}"
    )


def _summary(catalogue: Catalogue, meta: dict[str, Any], seconds: float, output: Path | None) -> list[str]:
    reasons = ", ".join(f"{count:,} {name}" for name, count in catalogue.reasons().items())
    return [
        f"{meta['NROWS']:,} rows in {seconds:.1f} s: {meta['NETG']:,} early type, {meta['NLTG']:,} late type; "
        f"{meta['NEDGEON']:,} edge-on; {meta['NUNCLASS']:,} not classified" + (f" ({reasons})." if reasons else "."),
        *([f"Wrote {output}"] if output else []),
    ]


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
    model: PathLike | None = None,
    etg_share: float = 0.5,
    ra_column: str | None = None,
    dec_column: str | None = None,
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
    """Classify galaxies, write the catalogue to `output` if that is given, and return it.

    `images` are files and folders, with one of: `catalog`, a table whose rows are found by WCS; `stamps`, if each file
    shows one centred galaxy; or `detect`. Or they are arrays of centred stamps in linear flux, which are not changed.
    With `load=False` the table has the header but no rows, which saves memory when they go to `output`. With `dry_run`
    it lists the tasks and their problems. A shard that is not the last to finish returns an empty table.

    Raises `IncompleteRunError` if tiles fail, once the others are done. With `partial` the catalogue is written and
    returned all the same, with `COMPLETE` false in its header.
    """
    started = time.perf_counter()
    arrays = _is_arrays(images)
    if (catalog is not None) + (stamps or arrays) + detect != 1:
        raise SettingError("give exactly one of --catalog, --stamps and --detect; arrays are always stamps")
    part = Shard.parse(shard)
    if part.count > 1 and (output is None or arrays):
        raise SettingError("shards need image files, and the same output for all of them")
    if stretch:
        require_choice("stretch", stretch, STRETCHES)
    require_share(etg_share)
    if workers is not None:
        worker_count(workers)
    target = check_table_output(output, overwrite=overwrite or dry_run) if output is not None else None
    opened = load_model(model)
    if model:
        opened.session  # noqa: B018  (a damaged model is reported now, not by every task)
    profile = load_survey(survey) if survey else None
    wanted = band_list(bands)
    options = Options(opened.folder if model else None, tuple(wanted), profile, stretch)
    choices = ColumnChoices(
        ra_column, dec_column, id_column, mag_column, radius_column, radius_unit, as_list(keep, split=True)
    )

    paths = [] if arrays else as_list(images)
    if arrays:
        job = jobs.arrays_job(images, options)
    elif stamps:
        job = jobs.stamps_job([Path(path).absolute() for path in paths] if scheduler else paths, options)
    else:
        index = build_index(paths, profile, wanted, workers)
        options = replace(options, bands=tuple(index.bands))
        if detect:
            job = jobs.detect_job(index, options)
        else:
            galaxies = read_targets(catalog, choices, profile or index.survey)
            if target:
                check_row_limit(target, len(galaxies))
            job = jobs.catalog_job(galaxies, index, options)
    if dry_run:
        return _dry_run(job, options.bands, workers, progress)

    mode = "catalog" if catalog is not None else "detect" if detect else "stamps"
    recorded: dict[str, Any] = {
        "mode": mode,
        "bands": ",".join(options.bands),
        "survey": profile and profile.name,
        "stretch": stretch,
    }
    recorded |= {"etg_share": etg_share, **{f"{key}_column": value for key, value in asdict(choices).items() if value}}
    if isinstance(catalog, str | os.PathLike):
        recorded["catalog"] = Path(catalog).name
    store = Checkpoints()
    if target and not arrays and (len(job.units) > 1 or job.problems or part.count > 1):
        manifest = {"version": __version__, "model": opened.hash, "survey profile": profile and asdict(profile)}
        manifest |= {key.replace("_", "-"): recorded[key] for key in ("mode", "bands", "stretch", "etg_share")}
        store = FolderCheckpoints(target, manifest | job.identity, restart=overwrite)
    failures = job.problems | run_job(job, store, part, workers=workers, scheduler=scheduler, progress=progress)

    with store.lock():
        if pending := other_shards_pending(store, part):
            if failures and not partial:
                raise _incomplete(failures, store, None)
            say(progress, *job.notes, f"This shard is done. The last of the other {pending} to finish writes {target}.")
            return Table()

        def results() -> Any:
            for unit in job.units:
                result = stored_result(unit, store)
                if result is None:
                    failures.setdefault(unit.name, "failed in another shard, or its files changed during the run")
                yield unit, result

        if failures and not partial:
            raise _incomplete(failures, store, None)
        leading, verdicts, names, tile_of, kept = job.merge(results())
        if failures and not partial:
            raise _incomplete(failures, store, None)
        catalogue = Catalogue(leading, verdicts, names, tile_of, opened.settings, etg_share, kept)
        meta = _header(opened, etg_share, recorded, failures) | catalogue.counts()
        if target:
            write_table(catalogue.batches, target, meta)
    if not failures:
        store.discard()
    say(progress, *store.notes, *job.notes, *_summary(catalogue, meta, time.perf_counter() - started, target))
    if failures:
        say(progress, str(_incomplete(failures, store, target)))
    return to_astropy(pa.concat_tables(catalogue.batches()), meta) if load else Table(meta=meta)
