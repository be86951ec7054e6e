"""The cards of a FITS header. Those in the plainest form are read here, and every other by astropy.

Astropy takes long over each card, and a folder of postage stamps has millions.
"""

import re
from functools import lru_cache
from typing import Any

from astropy.io import fits

from faintmorph.catalogs.fits_extents import CARD_BYTES

_COMMENTARY = ("COMMENT ", "HISTORY ", " " * 8)
#: One match for each card, which holds its keyword if that is plain. A value such as 'AXIS.1: 1' adds to the keyword.
_KEYWORD = re.compile(r"(?s)(?:(?=[A-Z0-9_ -]{8}= (?! *'[\w.]+: ))(?=([^ =]+) *=))?.{80}")
_PLAIN_VALUE = re.compile(
    r" *(?:(?P<whole>[-+]?\d+)|(?P<real>[-+]?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)|'(?P<text>[ -&(-~]*)'|(?P<flag>[TF]))"
    r" *(?:/[ -~]*)?"
)
_KEPT_CARDS = 4096  # the stamps of a folder have most of their cards in common


@lru_cache(_KEPT_CARDS)
def _value(card: str) -> Any:
    """None if the card is blank or cannot be parsed."""
    is_plain = len(card) == CARD_BYTES and card[8:10] == "= " and ": " not in card.partition("/")[0]
    if is_plain and (match := _PLAIN_VALUE.fullmatch(card, 10)):
        whole, real, text, flag = match.groups()
        return int(whole) if whole else float(real) if real else flag == "T" if flag else text.rstrip() or None
    try:
        value = fits.Card.fromstring(card).value
    except fits.VerifyError:
        return None
    return None if value == "" or value is fits.card.UNDEFINED else value


class Header:
    """`cards` holds the text of each keyword's first card, with any that continue it."""

    def __init__(self, content: bytes) -> None:
        """`content` is the header up to its END card."""
        text = content.decode("ascii", "replace").replace("\N{REPLACEMENT CHARACTER}", "?")
        self.cards: dict[str, str] = {}
        stop = len(text)
        starts = range(0, stop, CARD_BYTES)
        for start, key in zip(reversed(starts), reversed(_KEYWORD.findall(text)), strict=True):
            card = text[start:stop]
            if card.startswith("CONTINUE"):
                continue
            if not card.startswith(_COMMENTARY):
                self.cards[key or fits.Card.fromstring(card).keyword.upper()] = card
            stop = start

    def own(self, key: str, default: Any = None) -> Any:
        """A card's value; `default` if it is absent, blank or cannot be parsed."""
        card = self.cards.get(key.upper())
        return default if card is None or (value := _value(card)) is None else value

    def comment(self, key: str) -> str:
        """The comment of a card that is there."""
        return str(fits.Card.fromstring(self.cards[key.upper()]).comment)

    @property
    def compressed(self) -> bool:
        """Whether it is that of a tile-compressed image."""
        # Cutouts often keep their parent tile's ZIMAGE card, so that alone does not tell.
        return self.own("XTENSION") == "BINTABLE" and bool(self.own("ZIMAGE"))
