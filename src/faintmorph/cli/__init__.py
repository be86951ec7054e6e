"""The `faintmorph` command: a thin layer over the Python functions, which it imports only when a verb runs."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from faintmorph._version import __version__
from faintmorph.cli import image_verbs, model_verbs, table_verbs
from faintmorph.cli.stopping import stopping_on_signals
from faintmorph.runtime.errors import FaintmorphError, cause_of
from faintmorph.runtime.progress import show_line
from faintmorph.runtime.start_up import collect_garbage_seldom, keep_pyarrow_from_pandas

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
    try:
        Path.cwd()
    except FileNotFoundError:
        raise FaintmorphError("the current folder has been deleted; change to one that exists") from None


def _drop_unread_output() -> None:
    """Python would complain at its exit of what it cannot flush to a closed pipe."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> None:
    """Run the command. Bad input ends it with one line and status 1."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every product is small, and the idle threads slow start-up
    collect_garbage_seldom()
    try:
        with stopping_on_signals():
            if sys.argv[1:] and not {"--help", "--version"} & set(sys.argv):
                keep_pyarrow_from_pandas()
            app(prog_name="faintmorph")
    except (FaintmorphError, OSError, MemoryError) as error:
        show_line(f"faintmorph: {cause_of(error)}", sys.stderr)
        sys.exit(1)
    finally:
        _drop_unread_output()
