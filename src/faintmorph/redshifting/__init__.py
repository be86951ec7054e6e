"""Artificial redshifting: eq. 1 and 2, k+e, PSFs and noise.

`transform` is the batched core, from arrays to arrays. `faintmorph.redshift` applies it to one stamp, and `copy_sample`
to a labelled sample.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
