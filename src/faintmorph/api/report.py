"""`report`: the evidence that a catalogue's classes can be trusted, on one page."""

from collections.abc import Sequence

from faintmorph.analysis.report_page import (
    build_report,
)
from faintmorph.analysis.results import read_results
from faintmorph.catalogs.formats import TableLike
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.plotting.page import Page
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say


def report(
    catalog: TableLike,
    output: PathLike | None = None,
    *,
    images: PathLike | Sequence[PathLike] = (),
    compare: TableLike | Sequence[TableLike] = (),
    export: PathLike | None = None,
    quality_cuts: bool = True,
    model: PathLike | None = None,
    survey: PathLike | Survey | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> Page:
    """Validate a catalogue that `classify` wrote, and write one self-contained HTML file to `output`.

    `images` adds galleries, measured structure and injected galaxies. Each `compare` table adds the checks that its
    columns allow. `export` is a folder for PDF, LaTeX and ECSV. The page's `items` holds every table and figure.
    """
    path = check_output(output, overwrite=overwrite) if output is not None else None
    folder = check_output(export, overwrite=overwrite, folder=True) if export is not None else None
    page = build_report(
        read_results(catalog),
        images=as_list(images),
        compare=as_list(compare),
        quality_cuts=quality_cuts,
        model=model,
        survey=load_survey(survey) if survey else None,
        seed=seed,
    )
    if folder:
        with atomic_write(folder) as scratch:
            page.export(scratch)
    if path:
        page.write(path)
    say(progress, *page.notices, *page.summary, *(f"Wrote {each}" for each in (path, folder) if each))
    return page
