"""Write the parts of the docs that come from the code: every command's options, and the status bits."""

import re
from pathlib import Path

import typer

from faintmorph.cli import app
from faintmorph.inference.status import status_table

DOCS = Path(__file__).parents[1] / "docs"


def _option_row(option):
    takes = "" if option.is_flag else " " + (option.metavar or "VALUE")
    default = f" Default: {option.default}." if option.default is not None and not option.is_flag else ""
    cells = (f"`{' / '.join([*option.opts, *option.secondary_opts])}{takes}`", option.help + default)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def commands():
    lines = []
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join(["faintmorph", name, *(each.metavar for each in arguments)])
        lines += [
            f"### `{usage}`",
            "",
            " ".join([command.help, *(f"`{each.metavar}`: {each.help}" for each in arguments)]),
        ]
        lines += [
            "",
            "| Option | |",
            "|---|---|",
            *(_option_row(each) for each in command.params if each not in arguments),
            "",
        ]
    return "\n".join(lines).strip()


def current():
    """Each page as it should be, by path."""
    return {
        DOCS / name: re.sub(
            r"(?s)(<!-- generated -->\n).*(<!-- end -->)",
            lambda match, text=text: f"{match[1]}{text}\n{match[2]}",
            (DOCS / name).read_text("utf-8"),
        )
        for name, text in (("commands.md", commands()), ("catalogue.md", status_table()))
    }


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")
