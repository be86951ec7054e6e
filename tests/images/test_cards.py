"""Our reading of header cards, with astropy as the oracle."""

import io
import re
import warnings

import numpy as np
from astropy.io import fits

from faintmorph import InputError
from faintmorph.images.cards import Header
from faintmorph.images.headers import read_headers

ODD_CARDS = """\
WHOLE   =                  -12 / a comment: with a colon
REAL    = +1.5E-3
POINT   = 3.
DOUBLE  = 1.5D3
LOWER   = 1.5e3
SPACED  = - 1.5
FLAG    = F/no
TEXT    = '  two words  ' / it's
QUOTE   = 'it''s'
SLASH   = 'a/b: c'
EMPTY   = ''
BLANKS  = '    '
NOTHING =
COMPLEX = (1, 2)
UNQUOTED= NGC 1
NAN     = NaN
WHOLE   = 5
lower_k = 7
TIGHT=8
NOSPACE =9
DP1     = 'AXIS.1: 2'
TITLE   = 'field: one'
HIERARCH ESO INS FILT1 NAME = 'r_SDSS'
HIERARCH=  3
LONG    = 'the start &'
CONTINUE  'and the end' / [arcsec]
COMMENT = 4
HISTORY text
        = 6
OBJECT  = 'Sérsic'
ENDTIME = 5"""
KEYWORDS = [
    "A",
    "ab",
    "NAXIS1",
    "DATE-OBS",
    "A_B",
    " A",
    "A B",
    "A\t",
    "É",
    "DP1",
    "HIERARCH A B",
    "hierarch a",
    "ENDS",
]
KEYWORDS += ["COMMENT", "comment", "HISTORY", "", "CONTINUE", "HIERARCH", "TOOLONGNAME"]
SIGNS = ["= "] * 8 + ["=", " = ", "=\t", "  "]
PIECES = ["1", "007", "25", "+", "-", ".", "E", "e", "D", "d", "E+400", "T", "F", "t", "_", "(1, 2.5)", "NaN", "&", ","]
PIECES += [" ", "  ", "\t", "'", "''", "/", ": ", "a", "AXIS.1: 2", "é", "=", "\0", "\n"]


def values_by_astropy(blocks):
    expected = {}
    for card in fits.Header.fromfile(io.BytesIO(blocks)).cards:
        try:
            value = card.value
        except fits.VerifyError:
            value = None
        expected.setdefault(card.keyword.upper(), None if value in ("", fits.card.UNDEFINED) else value)
    return expected


def assert_same_cards(ours, blocks):
    with warnings.catch_warnings(action="ignore"):
        found = {key: ours.own(key) for key in ours.cards}, values_by_astropy(blocks)
    values, expected = (
        {key: repr(value) for key, value in each.items() if key not in ("", "COMMENT", "HISTORY")} for each in found
    )
    assert values == expected


def header_of(lines):
    """Our header of these cards, and its blocks."""
    content = "".join(line[:80].ljust(80) for line in lines).encode("latin-1")
    with warnings.catch_warnings(action="ignore"):
        return Header(content), (content + b"END").ljust(2880)


def test_every_card_has_the_value_that_astropy_gives_it():
    ours, blocks = header_of(ODD_CARDS.splitlines())
    assert_same_cards(ours, blocks)
    assert ours.cards.keys().isdisjoint(("", "COMMENT", "HISTORY"))
    assert ours.comment("long") == "[arcsec]"


def random_cards(random):
    """A card, which may be continued."""

    def pick(choices):
        return choices[random.integers(len(choices))]

    def text():
        return "".join(pick(PIECES) for _ in range(random.integers(5)))

    number = pick(["", "-", "+"]) + pick(["1", "007", "2.", ".5", "3.25"]) + pick(["", "", "E5", "D-2", "e+1", "E"])
    value = pick([text(), number, f"'{text()}'", f"'{text()}&'"]).rjust(pick([0, 20, 70]))
    first = pick(KEYWORDS).ljust(pick([8, 8, 8, 0])) + pick(SIGNS) + value + pick(["", f" / {text()}", f"/{text()}"])
    return [first, *(f"CONTINUE  '{text()}{pick(['', '&'])}'" for _ in range(pick([0, 0, 0, 1, 2])))]


def test_random_odd_cards_have_the_values_that_astropy_gives_them():
    random = np.random.default_rng(0)
    for _ in range(1500):
        lines = ["SIMPLE  = T", *random_cards(random), *random_cards(random)]
        if not any(re.search("= +'' */.*'", line) for line in lines):  # see the next test
            assert_same_cards(*header_of(lines))


def test_an_empty_string_is_blank_though_astropy_runs_it_on_to_a_quote_in_its_comment():
    assert header_of(["BAND    = '' / within 2'"])[0].own("BAND") is None


def test_the_cards_of_real_files_have_the_values_that_astropy_gives_them(real):
    compared = 0
    for path in sorted([*real.glob("images/**/*.fits"), *real.glob("images/**/*.fz")]):
        try:
            hdus = read_headers(path)
        except InputError:  # one is cut short
            continue
        content, start = path.read_bytes(), 0
        for hdu in hdus:
            assert_same_cards(hdu, content[start : hdu.offset])
            compared, start = compared + 1, hdu.offset + hdu.data_bytes + -hdu.data_bytes % 2880
    assert compared > 50
