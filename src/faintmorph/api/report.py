"""`report`: the evidence that a catalogue's classes can be trusted, on one page."""

from collections.abc import Sequence

from faintmorph.analysis.report_page import build_report
from faintmorph.analysis.results import read_results
from faintmorph.api.image_inputs import image_files, model_files
from faintmorph.api.inputs import option_files, tables_and_sidecars
from faintmorph.api.remote_images import takes_urls
from faintmorph.catalogs.formats import TableLike
from faintmorph.images.surveys import Survey, load_survey
from faintmorph.plotting.page import Page
from faintmorph.runtime.errors import require_seed
from faintmorph.runtime.folders import write_folder
from faintmorph.runtime.guard import claim_file, claim_folder, guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say

_KIND = "report"


@guarded
@takes_urls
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
    """Validate a catalogue that `classify` wrote, on one self-contained HTML page.

    Parameters
    ----------
    catalog : path or table
        The catalogue, as a file or a table.
    output : path, optional
        The HTML file to write.
    images : path or list of paths
        The images that it was made from. They add galleries, measured structure and injected galaxies.
    compare : path, table, or list of them
        Outside tables. Each adds the checks that its columns allow.
    export : path, optional
        A folder for each figure as PDF, and each table as ECSV and LaTeX.
    quality_cuts : bool
        Make the quality cuts of Vega-Ferrero et al. (2021) on the outside tables.
    model : path, optional
        The folder of the model that made the catalogue, if that is not the shipped one.
    survey : str, path or Survey, optional
        The images' survey profile, by name or as a file, if their headers do not tell it.
    seed : int
        The seed of the random samples and the bootstrap.
    overwrite : bool
        Replace `output` and `export` if they exist.
    progress : bool
        Print the notices and the summary.

    Returns
    -------
    Page
        Its `items` holds every table and figure by name. A notebook shows it as it is.
    """
    require_seed(seed)
    fields, others = as_list(images), as_list(compare)
    tables = tables_and_sidecars([catalog, *others])
    protect_inputs(tables, image_files(fields), option_files(survey), model_files(model))
    folder = claim_folder(export, _KIND, overwrite=overwrite) if export is not None else None
    path = claim_file(output, overwrite=overwrite) if output is not None else None
    page = build_report(
        read_results(catalog),
        images=fields,
        compare=others,
        quality_cuts=quality_cuts,
        model=model,
        survey=load_survey(survey) if survey else None,
        seed=seed,
    )
    if folder:
        with write_folder(folder, _KIND) as scratch:
            page.export(scratch)
    if path:
        page.write(path)
    say(progress, *page.notices, *page.summary, *(f"Wrote {each}" for each in (path, folder) if each))
    return page
