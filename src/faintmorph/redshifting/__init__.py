"""Artificial redshifting: eq. 1 and 2, k+e, PSFs and noise.

`transform` is the batched core, from arrays to arrays. `faintmorph.redshift` applies it to one stamp, and `copy_sample`
to a labelled sample.
"""

from faintmorph.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "cosmic": ["Limits", "Track"],
        "fourier": ["Camera", "transform"],
        "noise": ["Noise", "measure_noise"],
        "observation": ["Observation"],
        "psf": ["ImagePsf", "Moffat"],
        "samples": ["copy_sample"],
        "scene": ["Conditions"],
    },
)
