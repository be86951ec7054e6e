"""Artificial redshifting: eq. 1 and 2 of Vega-Ferrero et al. (2021), k+e corrections, PSFs and noise.

`transform` is the batched core, from arrays to arrays. `faintmorph.redshift` applies it to one stamp, and `copy_sample`
to a labelled sample.
"""

import importlib
from typing import Any

import lazy_loader

_load, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*_names, "copy_sample"]


def __getattr__(name: str) -> Any:
    if name == "copy_sample":  # it reads label tables and writes files, so it is defined with the other faint copies
        return importlib.import_module("faintmorph.samples.paper_copies").copy_sample
    return _load(name)


def __dir__() -> list[str]:
    return list(__all__)
