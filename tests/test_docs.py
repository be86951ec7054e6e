"""The manual's examples run as written. Blocks marked `sh` need a network or a cluster, and are not run."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

from faintmorph.catalogs.formats import read_table
from faintmorph.cli import app
from faintmorph.training import default_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(bash|python)\n(.*?)^```")


def pictures(labelled, folder):
    """A user's folder of JPEGs in the SDSS stretch, with its labels."""
    folder.mkdir()
    labels = read_table(labelled)["file", "ltg", "edge_on"][:40]
    for row in labels:
        flux = fits.getdata(labelled.parent / row["file"])
        level = np.arcsinh(600 * flux / flux.max()).clip(0) / 8.1
        row["file"] = Path(row["file"]).with_suffix(".jpg").name
        Image.fromarray((255 * level).astype(np.uint8)).save(folder / row["file"])
    labels.write(folder / "labels.csv")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(default_recipe, "ADAPTING_STEPS", 2)
    pictures(labelled, tmp_path / "pictures")
    text, names = page.read_text("utf-8"), {}
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(code, names)
            continue
        for program, *words in (
            shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines() if line.strip()
        ):
            assert program == "faintmorph"
            assert not app(words, standalone_mode=False)
            assert "--dry-run" in words or Path(words[words.index("-o") + 1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link


def test_the_generated_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "make_reference.py"))["current"]().items():
        assert path.read_text("utf-8") == text, "run scripts/make_reference.py"
