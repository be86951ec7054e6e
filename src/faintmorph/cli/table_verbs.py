"""The verbs that work on tables alone."""

from pathlib import Path
from typing import Annotated

import faintmorph
from faintmorph.cli import options as o


def select(
    tables: Annotated[list[Path], o.argument("Files, or folders of them (HATS too).", "TABLE...")],
    output: o.TableOut,
    mask: Annotated[list[Path] | None, o.option("Keep rows where this HEALPix map is above 0.", metavar="MAP")] = None,
    veto: Annotated[list[Path] | None, o.option("Drop rows where this HEALPix map is above 0.", metavar="MAP")] = None,
    where: Annotated[str | None, o.option("A further condition, in SQL.", metavar="EXPR")] = None,
    columns: Annotated[list[str] | None, o.option("Columns to keep, with commas. Default: all.")] = None,
    paper_cuts: Annotated[bool, o.option("Apply the paper's cuts, which need DES's columns.")] = True,
    max_magnitude: Annotated[float, o.option("The limit in MAG_AUTO_R.")] = 21.5,
    min_radius: Annotated[float, o.option("The limit in FLUX_RADIUS_R, in pixels.")] = 2.8,
    overwrite: o.Overwrite = False,
) -> None:
    """Choose the galaxies to classify, by default with the paper's cuts."""
    faintmorph.select(**o.given(locals()), load=False)


def reweight(
    catalog: Annotated[Path, o.argument("A catalogue that classify wrote.", "CATALOG")],
    output: o.TableOut,
    etg_share: o.EtgShare = None,
    edge_on_share: o.EdgeOnShare = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Give a catalogue new probabilities and flags for other shares of the classes, with no pixels."""
    faintmorph.reweight(**o.given(locals()), load=False)


def match(
    first: Annotated[Path, o.argument("The table whose order is kept.", "TABLE")],
    second: Annotated[Path, o.argument("The table to join to it.", "OTHER")],
    output: o.TableOut,
    radius_arcsec: Annotated[float, o.option("The greatest separation.", "--radius", metavar="ARCSEC")] = 2.0,
    flag: Annotated[list[str] | None, o.option("A column that must be 0, such as ZWARNING.", metavar="COLUMN")] = None,
    z_photo: Annotated[str | None, o.option("A redshift that must agree with --z-spec.", metavar="COLUMN")] = None,
    z_spec: Annotated[str | None, o.option("The spectroscopic redshift.", metavar="COLUMN")] = None,
    z_tolerance: Annotated[float, o.option("The limit in |dz| / (1 + z).")] = 0.05,
    overwrite: o.Overwrite = False,
) -> None:
    """Join two tables by position, dropping multiple identifications."""
    faintmorph.match(**o.given(locals()), load=False)
