"""The package's shape: which part may import which, and what is loaded when."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import faintmorph
from faintmorph.analysis.demo import FIELD

SOURCE = Path(faintmorph.__file__).parent
#: Each package may import only from those before it.
LAYERS = [
    "runtime",
    "catalogs",
    "images",
    "measure",
    "redshifting",
    "inference",
    "pipeline",
    "samples",
    "mocksky",
    "plotting",
    "analysis",
    "evaluation",
    "training",
    "api",
    "cli",
]
ONLY_IN = {"torch": "training", "galsim": "mocksky"}


def imported_names(file):
    """The full dotted name of everything that a file imports, at its top or inside a function."""
    package = file.relative_to(SOURCE.parent).parent.parts
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(package))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_all_code_is_in_a_listed_layer():
    found = {file.relative_to(SOURCE).parts[0] for file in SOURCE.rglob("*.py")}
    assert found - {"__init__.py", "__main__.py", "_version.py"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    allowed = ["_version", *LAYERS[: LAYERS.index(layer) + 1]]
    for file in (SOURCE / layer).rglob("*.py"):
        for name in imported_names(file):
            library, _, inside = name.partition(".")
            assert ONLY_IN.get(library, layer) == layer, f"{file} imports {name}"
            if library == "faintmorph" and layer != "cli":  # the last layer may use the public names too
                assert inside.partition(".")[0] in allowed, f"{file} imports {name}"


def loaded_by(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_imports_nothing_heavy():
    assert not {"numpy", "astropy"} & loaded_by("import faintmorph.cli; faintmorph.cli.app(['classify', '--help'])")


def test_classifying_imports_no_extra():
    loaded = loaded_by(f"import faintmorph; faintmorph.classify({str(FIELD)!r}, stamps=True)")
    assert not {"torch", "galsim", "distributed", "matplotlib", "duckdb", "fsspec", "aiohttp"} & loaded
