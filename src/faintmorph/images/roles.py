"""What an image can be for, and the words by which file names say so."""

from enum import StrEnum


class Role(StrEnum):
    """The values are those of the inventory's ROLE column."""

    SCIENCE = "science"
    WEIGHT = "weight"  #: an inverse variance, or anything else that is 0 where nothing is known
    VARIANCE = "variance"
    RMS = "rms"
    MASK = "mask"
    PSF = "psf"
    SEEING = "seeing"  #: a map of the PSF's size
    OTHER = "other"
    UNDECIDED = "undecided"  #: it could be read in two ways, and the user must choose


NOISE_MAPS = (Role.WEIGHT, Role.VARIANCE, Role.RMS)  #: in order of preference
SIDE_MAPS = (*NOISE_MAPS, Role.MASK, Role.PSF, Role.SEEING)

_WORDS = {
    Role.SCIENCE: "sci science image img im fitim data cutout stamp map drz drc bgsub",
    Role.WEIGHT: "invvar invar ivar ivm wht wgt wei weight conf confidence",
    Role.VARIANCE: "var variance wt",
    Role.RMS: "rms bkgrms sig sigma err error unc uncert uncertainty uncertainties noise std stddev",
    Role.MASK: "mask msk flag flg dq bpm badpix",
    Role.PSF: "psf copsf epsf prf",
    Role.SEEING: "psfsize",
    Role.OTHER: "seg segm segmentation maskbits nexp exp expwt exptime exposuremap num cov coverage chi2 depth "
    "galdepth model blobmodel bestfit res resid residual bkg bkgd bg bgd bgmod back background sky skybg ctx "
    "kernel apertures",
}
_ENDINGS = ("s", "map", "maps", "im", "img", "image", "images")  # as in masks, rmsmap and modelimage
ROLE_OF_WORD = {word: role for role, words in _WORDS.items() for word in words.split()}
PLAIN_WORDS = tuple(ROLE_OF_WORD)
ROLE_OF_WORD |= {word + end: role for word, role in ROLE_OF_WORD.items() if len(word) > 2 for end in _ENDINGS}

#: What to tell a user whose files could not be read without a guess.
WAY_ON = "to say what each image is, save a table with --dry-run --inventory FILE.csv, edit it, and give it as IMAGES"
