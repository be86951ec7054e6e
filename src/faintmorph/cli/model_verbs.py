"""The verbs that simulate, train and score."""

from pathlib import Path
from typing import Annotated

import faintmorph
from faintmorph.cli import options as o

_PSF = "FWHM[,BETA] of a Moffat profile in arcsec, or a FITS image of a star."


def redshift(
    stamp: Annotated[Path, o.argument("A FITS stamp or a picture; with --copies, a label table.", "STAMP")],
    output: Annotated[Path, o.option("The FITS file to write; with --copies, the folder.", "-o", "--output")],
    z0: Annotated[float | None, o.option("The galaxy's own redshift.", "--z0")] = None,
    z: Annotated[str | None, o.option("The new redshift, or max for the paper's limits.", "--z")] = None,
    mag: Annotated[float | None, o.option("The new r magnitude, in place of --z.")] = None,
    type: Annotated[str | None, o.option("For the k+e term.", metavar="etg|ltg")] = None,
    radius_arcsec: Annotated[
        float | None, o.option("With no --z0: the new half-light radius, before seeing.", "--radius")
    ] = None,
    noise: Annotated[bool, o.option("Add the noise that is missing.")] = True,
    setting: Annotated[str, o.option("paper: its PSFs, and its white noise added in full.")] = "default",
    psf: Annotated[str | None, o.option(f"The source's: {_PSF}")] = None,
    to: Annotated[str | None, o.option("Look like this survey: des, rubin, or a profile.", metavar="NAME|FILE")] = None,
    target_psf: Annotated[str | None, o.option("The copy's, in the same form.")] = None,
    target_pixel_scale_arcsec: Annotated[
        float | None, o.option("The copy's, in arcsec.", "--target-pixel-scale")
    ] = None,
    depth: Annotated[float | None, o.option("The copy's 5-sigma point-source magnitude.")] = None,
    sky: Annotated[Path | None, o.option("Put a piece of this real image behind the copy, in place of noise.")] = None,
    size: Annotated[int | None, o.option("Pixels a side. Default: the source's physical field.")] = None,
    filters: Annotated[
        str | None, o.option("decam, sdss, hsc, lsst, or your own k+e table.", metavar="NAME|FILE")
    ] = None,
    cosmology: Annotated[str | None, o.option("One of astropy's, such as Planck18. Default: the paper's.")] = None,
    bands: Annotated[str | None, o.option("The planes' bands, if the file does not say.")] = None,
    zero_point: Annotated[float | None, o.option("If the file has no MAGZERO.")] = None,
    pixel_scale_arcsec: Annotated[float | None, o.option("If it has no WCS or PIXSCALE.", "--pixel-scale")] = None,
    stretch: o.Stretch = None,
    survey: o.Survey = None,
    copies: Annotated[bool, o.option("Make the paper's rnd and max copies of a labelled sample.", "--copies")] = False,
    plot: Annotated[Path | None, o.option("Also draw the paper's figure 1 to this PNG or PDF file.")] = None,
    seed: Annotated[int | None, o.option("The same seed gives the same noise.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Show a galaxy as it would look farther away."""
    options = o.given(locals())
    from faintmorph.api.redshift_command import redshift_command  # only now, so that --help stays fast

    redshift_command(**options)


def train(
    labels: o.Labels,
    output: o.FolderOut,
    recipe: Annotated[str, o.option("default, or paper for the paper's as written.")] = "default",
    from_model: Annotated[
        Path | None, o.option("Adapt this model; shipped names the package's.", "--from", metavar="MODEL")
    ] = None,
    steps: Annotated[int | None, o.option("Default: 12000; 250 with --from; the paper's 50 epochs.")] = None,
    minutes: Annotated[float | None, o.option("A limit for each of the paper recipe's networks.")] = None,
    folds: Annotated[int, o.option("Train only this many of the five members.")] = 5,
    faint: Annotated[bool, o.option("Train on faint copies and mocks too. Structure is learnt from those.")] = True,
    stretch: o.Stretch = None,
    seed: o.Seed = 0,
    device: Annotated[str | None, o.option("cpu, cuda, ... Default: a GPU if there is one.")] = None,
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model on labelled galaxies. Run it again to go on after a kill."""
    faintmorph.train(**o.given(locals()))


def evaluate(
    labels: o.Labels,
    output: o.FolderOut,
    images: Annotated[
        list[str] | None,
        o.option(
            "The fields, if the labels have positions and no files. Default: images, beside them.", metavar="PATH"
        ),
    ] = None,
    model: o.Model = None,
    faint: Annotated[bool, o.option("Score faint copies too.")] = True,
    test_fifth: Annotated[
        bool, o.option("Score only the test fifth, even of tables never trained on.", "--test-fifth")
    ] = False,
    stretch: o.Stretch = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Score a model on labelled galaxies that it was not trained on."""
    faintmorph.evaluate(**o.given(locals()))


def mock(
    output: o.FolderOut,
    tiles: Annotated[int, o.option("How many.")] = 1,
    size: Annotated[int, o.option("Pixels a side.")] = 10_000,
    galaxies: Annotated[int | None, o.option("On each tile. Default: as dense as DES.")] = None,
    etg_share: Annotated[float, o.option("The share of early types.")] = 0.5,
    brightest: Annotated[float, o.option("The bright end, in r.")] = 17.0,
    stars: Annotated[
        int | None, o.option("On each tile, besides those of clusters; 0 for none. Default: half the galaxies.")
    ] = None,
    crowding: Annotated[
        int | None, o.option("Compact groups, and star clusters, on each tile. Default: 4 of each on a full tile.")
    ] = None,
    seeing_arcsec: Annotated[
        float | None, o.option("The r-band FWHM at a tile's centre, in arcsec. Default: from 0.8 to 1.2.", "--seeing")
    ] = None,
    seeing_variation: Annotated[
        float | None, o.option("The FWHM's range across a tile, as a fraction. Default: 0.1 on a full tile.")
    ] = None,
    psf_profile: Annotated[str, o.option("moffat, kolmogorov, or gaussians for a double Gaussian.")] = "moffat",
    depth: Annotated[float | None, o.option("The r-band 5-sigma point-source magnitude. Default: DES's.")] = None,
    stamps: Annotated[int | None, o.option("Write this many bright labelled stamps, for train, and no tiles.")] = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Make DES-format tiles of a synthetic sky, with a truth catalogue."""
    faintmorph.mock(**o.given(locals()))
