"""`demo`: the whole way through, on a small mock field that ships in the package."""

from dataclasses import replace
from pathlib import Path

from faintmorph.analysis.demo import FIELD
from faintmorph.analysis.report_page import build_report
from faintmorph.analysis.results import read_results
from faintmorph.api.classify import classify
from faintmorph.runtime.folder_record import FolderRecord, checksum
from faintmorph.runtime.guard import claim_file, guarded
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import say

_KIND = "demo"
_NOTICE = (
    "These are mock galaxies, drawn with GalSim. They show how faintmorph works, not how accurate it is on real ones."
)


@guarded
def demo(output: PathLike = "faintmorph-demo", *, overwrite: bool = False, progress: bool = False) -> Path:
    """Classify the mock field that ships in the package, and write its report.

    Parameters
    ----------
    output : path
        The folder for catalog.fits and report.html.
    overwrite : bool
        Replace those files if they exist, unless you have changed them.
    progress : bool
        Print what is being done.

    Returns
    -------
    pathlib.Path
        The report's file.
    """
    catalogue_path = Path(output, "catalog.fits")
    report_path = claim_file(Path(output, "report.html"), overwrite=overwrite)
    record, names = FolderRecord(Path(output)), (catalogue_path.name, report_path.name)
    record.require_unedited(names)
    if overwrite and record.names(_KIND):  # or a stop would leave a new file that looks like an edited one
        record.save(_KIND, {}, unfinished=False)
    truth = FIELD / "truth.fits"
    say(progress, _NOTICE)
    classify(FIELD, catalogue_path, catalog=truth, overwrite=overwrite, progress=progress, load=False)
    page = build_report(read_results(catalogue_path), images=[FIELD], compare=[truth])
    replace(page, title="faintmorph demo: a mock field", notices=[_NOTICE, *page.notices]).write(report_path)
    record.save(_KIND, {name: [checksum(Path(output, name))] for name in names}, unfinished=False)
    say(progress, f"Wrote {report_path}")
    return report_path
