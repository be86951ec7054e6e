"""What text a FITS header can hold."""

LONGEST_NAME = 68  # characters: a column's name must fit on one header card, where a quote takes two


def header_text(text: object) -> str:
    """Text that a FITS header can hold, with escapes for any other characters."""
    return "".join(each if " " <= each <= "~" else each.encode("unicode_escape").decode() for each in str(text))


def name_length(name: str) -> int:
    """The characters that a column's name takes on a header card."""
    return len(header_text(name)) + name.count("'")
