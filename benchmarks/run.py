"""Print every table of docs/performance.md, or only the sections named. Run it on a quiet machine.

    python benchmarks/run.py [SECTION...]

The mock inputs are made on the first run and kept in benchmarks/work, or in $FAINTMORPH_BENCHMARKS.
Set CUTANA_PYTHON to the interpreter of an environment that has Cutana, to time it too.
"""

import compileall
import os
import platform
import sys
from pathlib import Path

import simulation
import streaming
import tables
import tiles
import verbs

import faintmorph

SECTIONS = {
    "headline": tiles.headline,
    "stages": tiles.stages,
    "memory": tiles.memory,
    "detection": tiles.detection,
    "streaming": streaming.by_url,
    "tables": tables.whole_survey,
    "redshifting": simulation.redshifting,
    "training": simulation.training,
    "verbs": verbs.every_verb,
    "start-up": verbs.start_up,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {min(unknown)}; choose from {', '.join(SECTIONS)}")
    compileall.compile_dir(Path(faintmorph.__file__).parent, quiet=1)  # as pip does, but not for an editable install
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
