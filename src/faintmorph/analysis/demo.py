"""The small mock field that ships in the package, which `demo` classifies."""

from pathlib import Path

FIELD = Path(__file__).parents[1] / "data" / "demo"
