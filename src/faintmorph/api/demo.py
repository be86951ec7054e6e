"""`demo`: the whole way through, on a small mock field that ships in the package."""

from dataclasses import replace
from pathlib import Path

from faintmorph.analysis.demo import FIELD
from faintmorph.analysis.report_page import build_report
from faintmorph.analysis.results import read_results
from faintmorph.api.classify import classify
from faintmorph.runtime.atomic import check_output
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import say

_NOTICE = (
    "These are mock galaxies, drawn with GalSim. They show how faintmorph works, not how accurate it is on real ones."
)


def demo(output: PathLike = "faintmorph-demo", *, overwrite: bool = False, progress: bool = False) -> Path:
    """Classify the mock field, write catalog.fits and report.html in `output`, and return the page's path."""
    table, path = (check_output(Path(output, name), overwrite=overwrite) for name in ("catalog.fits", "report.html"))
    say(progress, _NOTICE)
    classify(FIELD, table, catalog=FIELD / "truth.fits", overwrite=overwrite, progress=progress, load=False)
    page = build_report(read_results(table), images=[FIELD], compare=[FIELD / "truth.fits"])
    replace(page, title="faintmorph demo: a mock field", notices=[_NOTICE, *page.notices]).write(path)
    say(progress, f"Wrote {path}")
    return path
