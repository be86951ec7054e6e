"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(about: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=about, metavar=metavar)


def argument(about: str, metavar: str) -> Any:
    return typer.Argument(help=about, metavar=metavar, show_default=False)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A verb's arguments, less those left out, so that the Python function's own defaults apply."""
    return {name: value for name, value in arguments.items() if value is not None} | {"progress": True}


_TABLE_OUT = option("The ending picks the format: .fits, .parquet, .csv, .ecsv, .vot.", "-o", "--output")
TableOut = Annotated[Path, _TABLE_OUT]
TableOutUnlessDry = Annotated[Path | None, _TABLE_OUT]
FolderOut = Annotated[Path, option("The folder to write.", "-o", "--output")]
Overwrite = Annotated[bool, option("Replace an existing output.", "--overwrite")]
Labels = Annotated[list[Path], argument("Label tables, or folders that hold a labels.csv.", "LABELS...")]
Model = Annotated[Path | None, option("A model folder, in place of the shipped one.", metavar="DIR")]
Survey = Annotated[str | None, option("A survey profile, if the headers do not tell.", metavar="NAME|FILE")]
Bands = Annotated[str | None, option("Such as gri. Default: g, r and i, or else the optical bands there are.")]
Stretch = Annotated[str | None, option("How JPEG, PNG or 8-bit images were stretched: sdss, legacy, efigi or linear.")]
EtgShare = Annotated[float | None, option("The share of early types to assume. Default: by magnitude.", metavar="F")]
EdgeOnShare = Annotated[float | None, option("The share of edge-on galaxies to assume. Default: 0.1.", metavar="F")]
Workers = Annotated[int | None, option("Processes. Default: as many as the job's cores and memory allow.")]
Seed = Annotated[int, option("The same seed gives the same result.")]
RaColumn = Annotated[str | None, option("The catalogue's RA column, if its name is unusual.")]
DecColumn = Annotated[str | None, option("Its Dec column.")]
IdColumn = Annotated[str | None, option("Its id column, or none.")]
RadiusColumn = Annotated[str | None, option("Its half-light radius column, or none to have it measured.")]
RadiusUnit = Annotated[str | None, option("arcsec, arcmin, deg or pix, if the table does not say.")]
