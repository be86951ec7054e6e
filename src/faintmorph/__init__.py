"""Early/late-type and edge-on classes for the faint galaxies of imaging surveys.

Each verb of the command is a function of the same name here. `__init__.pyi` lists them; each is imported when first
used, so that `import faintmorph` and `--help` load nothing heavy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
