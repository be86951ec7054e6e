"""The `faintmorph` command: a thin layer over the Python functions, which it imports only when a verb runs."""

import os
import sys
from typing import Annotated

import typer

from faintmorph._version import __version__
from faintmorph.cli import image_verbs, model_verbs, table_verbs
from faintmorph.runtime.errors import FaintmorphError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for verb in (
    *(image_verbs.demo, image_verbs.classify, table_verbs.reweight, image_verbs.report),
    *(table_verbs.select, table_verbs.match, image_verbs.cutouts),
    *(model_verbs.redshift, model_verbs.train, model_verbs.evaluate, model_verbs.mock),
):
    app.command()(verb)


def _version(asked: bool) -> None:
    if asked:
        print(f"faintmorph {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Early/late-type and edge-on classes for the faint galaxies of imaging surveys."""


def main() -> None:
    """Run the command. Bad input ends it with one line and status 1."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every product is small, and the idle threads slow start-up
    try:
        app(prog_name="faintmorph")
    except FaintmorphError as error:
        sys.exit(f"faintmorph: {error}")
    except OSError as error:
        sys.exit(f"faintmorph: {error.filename}: {error.strerror}" if error.filename else f"faintmorph: {error}")
