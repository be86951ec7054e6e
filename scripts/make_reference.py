"""Write the parts of the docs that come from the code: every command's options, and the status bits."""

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
    """The usage and the options of every command, in Markdown."""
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


def _with_generated_part(page, text):
    """The content of a page, with `text` between its two markers."""
    before, start, rest = page.read_text("utf-8").partition("<!-- generated -->\n")
    return f"{before}{start}{text}\n{rest[rest.rindex('<!-- end -->') :]}"


def current():
    """Each page as it should be, by path."""
    parts = {DOCS / "commands.md": commands(), DOCS / "catalogue.md": status_table()}
    return {page: _with_generated_part(page, text) for page, text in parts.items()}


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")
