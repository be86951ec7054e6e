"""Early/late-type and edge-on classes for the faint galaxies of imaging surveys.

Each verb of the command is a function of the same name here.
"""

from typing import TYPE_CHECKING

from faintmorph._version import __version__ as __version__
from faintmorph.lazy import lazy_exports

if TYPE_CHECKING:
    from faintmorph.analysis.demo import demo as demo
    from faintmorph.analysis.evaluation import evaluate as evaluate
    from faintmorph.analysis.reporting import report as report
    from faintmorph.catalogs.matching import match as match
    from faintmorph.catalogs.selection import select as select
    from faintmorph.errors import FaintmorphError as FaintmorphError
    from faintmorph.errors import IncompleteRunError as IncompleteRunError
    from faintmorph.errors import InputError as InputError
    from faintmorph.errors import SettingError as SettingError
    from faintmorph.inference.status import Status as Status
    from faintmorph.mocksky.verb import mock as mock
    from faintmorph.pipeline.cutouts import cutouts as cutouts
    from faintmorph.pipeline.verb import classify as classify
    from faintmorph.redshifting.verb import redshift as redshift
    from faintmorph.training.verb import train as train

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "analysis.demo": ["demo"],
        "analysis.evaluation": ["evaluate"],
        "analysis.reporting": ["report"],
        "catalogs.matching": ["match"],
        "catalogs.selection": ["select"],
        "errors": ["FaintmorphError", "IncompleteRunError", "InputError", "SettingError"],
        "inference.status": ["Status"],
        "mocksky.verb": ["mock"],
        "pipeline.cutouts": ["cutouts"],
        "pipeline.verb": ["classify"],
        "redshifting.verb": ["redshift"],
        "training.verb": ["train"],
    },
)
