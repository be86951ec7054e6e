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
    Role.SCIENCE: "sci science image images img im fitim data cutout cutouts stamp stamps map maps drz drc bgsub",
    Role.WEIGHT: "invvar ivar ivm wht wgt wei weight weights weightmap whtmap",
    Role.VARIANCE: "var variance variances varmap wt",
    Role.RMS: "rms rmsmap sig sigma sigmas sigmamap err error errors errmap unc uncert uncertainty noise noisemap std",
    Role.MASK: "mask masks msk flag flags flg dq bpm badpix",
    Role.PSF: "psf psfs copsf epsf",
    Role.SEEING: "psfsize",
    Role.OTHER: "seg segm segmap segmaps segmentation maskbits nexp exp expmap expwt exptime exposuremap num cov chi2 "
    "depth galdepth model models blobmodel resid residual residuals bkg bg bgmod back background sky skybg ctx",
}
ROLE_OF_WORD = {word: role for role, words in _WORDS.items() for word in words.split()}

#: What to tell a user whose files could not be read without a guess.
WAY_ON = "to say what each image is, save a table with --dry-run --inventory FILE.csv, edit it, and give it as IMAGES"
