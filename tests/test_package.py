"""The package's shape, and what earlier releases stored."""

import ast
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import same_answers

import faintmorph
from faintmorph.analysis.demo import FIELD
from faintmorph.catalogs.formats import read_table
from faintmorph.cli import app
from faintmorph.runtime import progress

SOURCE = Path(faintmorph.__file__).parent
STORED = Path(__file__).parent / "stored"
LAYERS = "runtime catalogs images measure redshifting inference pipeline samples mocksky plotting analysis evaluation training api cli".split()  # noqa: SIM905, E501
ONLY_IN = {"torch": "training", "galsim": "mocksky"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    for file in (SOURCE / layer).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            names = (
                [alias.name for alias in node.names]
                if isinstance(node, ast.Import)
                else [getattr(node, "module", "") or ""]
            )
            for top, below, *_ in (f"{name}.".split(".") for name in names):
                assert top != "faintmorph" or below not in LAYERS[LAYERS.index(layer) + 1 :], file
                assert ONLY_IN.get(top, layer) == layer, file


def loaded_by(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_imports_nothing_heavy():
    assert not {"numpy", "astropy"} & loaded_by("import faintmorph.cli; faintmorph.cli.app(['classify', '--help'])")


def test_classifying_imports_no_extra():
    loaded = loaded_by(f"import faintmorph; faintmorph.classify({str(FIELD)!r}, stamps=True)")
    assert not {"torch", "galsim", "distributed", "matplotlib", "duckdb"} & loaded


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "galsim", None)
    with pytest.raises(faintmorph.FaintmorphError, match=r"pip install '\.\[mock\]'"):
        faintmorph.mock(tmp_path)


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda command: command.callback.__name__)
def test_each_verb_is_a_function_with_the_same_options_and_defaults(command):
    function = getattr(faintmorph, command.callback.__name__)
    theirs = inspect.signature(function).parameters
    assert function.__doc__
    for name, option in inspect.signature(command.callback).parameters.items():
        if name != "copies" and option.default not in (None, option.empty):
            assert str(theirs[name].default) == str(option.default), name
        assert name in theirs or name == "copies"


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress.progress_bar("Training", 7000, show=True, done=999) as advance:
        advance(1)
    assert capsys.readouterr().err.strip() == "Training: 1,000 of 7,000"


def test_errors_survive_pickling():
    assert str(pickle.loads(pickle.dumps(faintmorph.InputError("a.fits", "is\n bad")))) == "a.fits: is bad"


def test_a_model_and_a_catalogue_of_format_1_still_open():
    """These files stand for what users have stored. Never regenerate them."""
    stored = read_table(STORED / "catalogue-1.fits")
    again = faintmorph.classify(FIELD, catalog=stored, model=STORED / "model-1")
    assert again.meta["MODEL"] == stored.meta["MODEL"]
    same_answers(again, stored, atol=2e-3)
    page = faintmorph.report(STORED / "catalogue-1.fits", model=STORED / "model-1")
    assert page.items["table5"]["Galaxies"][0] == np.sum(stored["FLAG_LTG"] >= 0) > 20
