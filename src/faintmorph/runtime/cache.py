"""The user's cache folder."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Where what can be made again is kept: $XDG_CACHE_HOME/faintmorph, or ~/.cache/faintmorph."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "faintmorph")
