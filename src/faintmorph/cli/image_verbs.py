"""The verbs that read images."""

from pathlib import Path
from typing import Annotated

import typer

import faintmorph
from faintmorph.cli import options as o


def demo(
    output: o.FolderOut = Path("faintmorph-demo"),
    overwrite: o.Overwrite = False,
) -> None:
    """Classify a small mock field, and write its catalogue and report."""
    faintmorph.demo(**o.given(locals()))


def classify(
    images: Annotated[
        list[str],
        o.argument("Files, FILE[HDU], folders to search, their URLs, a list, or a saved inventory.", "IMAGES..."),
    ],
    output: o.TableOutUnlessDry = None,
    catalog: Annotated[
        Path | None, o.option("Each row is a galaxy, found by WCS or by x and y.", metavar="TABLE")
    ] = None,
    stamps: Annotated[
        bool, o.option("Each file, set of bands or plane of a stack is a centred galaxy.", "--stamps")
    ] = False,
    detect: Annotated[bool, o.option("Find the galaxies first.", "--detect")] = False,
    survey: o.Survey = None,
    bands: o.Bands = None,
    stretch: o.Stretch = None,
    psf: Annotated[
        str | None,
        o.option(
            "The seeing in arcsec (pixels with no scale), also by band as g=1.1,r=0.9, or a FITS image of a star. "
            "Default: from the files.",
            metavar="FWHM[,BETA]|FILE",
        ),
    ] = None,
    psf_column: Annotated[str | None, o.option("The catalogue's column of the seeing's FWHM.", metavar="NAME")] = None,
    zero_point: Annotated[float | None, o.option("That of r, in place of the header's.", metavar="ZP")] = None,
    pixel_scale_arcsec: Annotated[
        float | None, o.option("In place of the header's.", "--pixel-scale", metavar="ARCSEC")
    ] = None,
    model: o.Model = None,
    etg_share: o.EtgShare = None,
    edge_on_share: o.EdgeOnShare = None,
    ra_column: o.RaColumn = None,
    dec_column: o.DecColumn = None,
    x_column: Annotated[
        str | None, o.option("Its column of x, in place of RA: from 0, or from 1 if named *_IMAGE.")
    ] = None,
    y_column: Annotated[str | None, o.option("Its column of y, counted likewise.")] = None,
    id_column: o.IdColumn = None,
    mag_column: Annotated[str | None, o.option("Its magnitude column, or none to have it measured.")] = None,
    radius_column: o.RadiusColumn = None,
    radius_unit: o.RadiusUnit = None,
    keep: Annotated[list[str] | None, o.option("Further columns to copy: names with commas, or all.")] = None,
    workers: o.Workers = None,
    scheduler: Annotated[str | None, o.option("Run on this Dask scheduler.", metavar="ADDRESS")] = None,
    shard: Annotated[str | None, o.option("Do one part of N; the last to finish merges.", metavar="I/N")] = None,
    partial: Annotated[bool, o.option("Write the catalogue even if tiles are missing or fail.", "--partial")] = False,
    dry_run: Annotated[
        bool, o.option("List the files' roles and what is missing, estimate the time, and stop.", "--dry-run")
    ] = False,
    inventory: Annotated[
        Path | None, o.option("Do a dry run, and save its list as a table to edit and give as IMAGES.", metavar="FILE")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Say of each galaxy whether it is early or late type, and whether it is edge-on."""
    if output is None and not (dry_run or inventory):
        raise typer.BadParameter("it is needed, unless this is a dry run", param_hint="-o / --output")
    header = faintmorph.classify(**o.given(locals()), load=False).meta
    if header.get("NPROBLEM") or not header.get("COMPLETE", True):
        raise typer.Exit(1)


def report(
    catalog: Annotated[Path, o.argument("A catalogue that classify wrote.", "CATALOG")],
    output: Annotated[Path, o.option("The HTML file to write.", "-o", "--output")],
    images: Annotated[
        list[str] | None, o.option("The catalogue's images, for the checks that need pixels.", metavar="PATH")
    ] = None,
    compare: Annotated[
        list[Path] | None, o.option("A table to check against; may be repeated.", metavar="TABLE")
    ] = None,
    export: Annotated[
        Path | None, o.option("Also save figures as PDF, and tables as LaTeX and ECSV.", metavar="DIR")
    ] = None,
    quality_cuts: Annotated[bool, o.option("Apply the paper's cuts to the compared tables.")] = True,
    model: o.Model = None,
    survey: o.Survey = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Validate a catalogue, in one self-contained HTML page."""
    faintmorph.report(**o.given(locals()))


def cutouts(
    catalog: Annotated[Path, o.option("Each row is a galaxy.", metavar="TABLE")],
    output: o.FolderOut,
    images: Annotated[list[str] | None, o.argument("Files, folders to search, or their URLs.", "[IMAGES]...")] = None,
    layer: Annotated[str | None, o.option("Download from the Legacy Surveys service: des-dr1, ls-dr10, ...")] = None,
    size: Annotated[int | None, o.option("Pixels a side. Default: 20 half-light radii.")] = None,
    bands: o.Bands = None,
    survey: o.Survey = None,
    service: Annotated[str | None, o.option("The address of a mirror of the service.", metavar="URL")] = None,
    ra_column: o.RaColumn = None,
    dec_column: o.DecColumn = None,
    id_column: o.IdColumn = None,
    radius_column: o.RadiusColumn = None,
    radius_unit: o.RadiusUnit = None,
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a FITS stamp for each row, and a label table that train takes."""
    faintmorph.cutouts(**o.given(locals()))
