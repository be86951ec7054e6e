"""The bits of the STATUS column. This registry also writes their table in the docs."""

from enum import IntFlag


class Status(IntFlag):
    """The values are part of the catalogue format: add new bits, and never renumber."""

    OFF_IMAGE = 1
    BAD_POSITION = 2
    BAD_RADIUS = 4
    UNREADABLE = 8
    CENTRE_MASKED = 16
    BLANK_SKY = 32
    NOT_A_GALAXY = 64
    OUT_OF_RANGE = 128
    CLIPPED = 256
    NEIGHBOUR = 512
    MISSING_BAND = 1024
    MASKED_PIXELS = 2048
    NOT_RUN = 4096
    CROWDED = 8192
    OFF_CENTRE = 16384
    PSF_ASSUMED = 32768
    NEAR_INFRARED = 65536


MEANINGS = {
    Status.OFF_IMAGE: "The position lies on none of the images",
    Status.BAD_POSITION: "The position is missing or impossible",
    Status.BAD_RADIUS: "The catalogue's radius is missing, or differs from the measured one by over 1.7 times",
    Status.UNREADABLE: "The stamp's file could not be read",
    Status.CENTRE_MASKED: "The centre is masked or uncovered in every band",
    Status.BLANK_SKY: "Nothing stands 5 sigma above the sky at the position",
    Status.NOT_A_GALAXY: "A point source, a saturated star or an artefact",
    Status.OUT_OF_RANGE: "Smaller or of lower S/N than the model's valid range, or too faint to tell from a star",
    Status.CLIPPED: "The stamp runs off its image",
    Status.NEIGHBOUR: "A source of comparable brightness lies within 3.5 half-light radii",
    Status.MISSING_BAND: "A band is absent or masked at the centre; the others were used",
    Status.MASKED_PIXELS: "Masked pixels in the stamp were filled in",
    Status.NOT_RUN: "The tile is missing or failed, and an incomplete catalogue was asked for",
    Status.CROWDED: "In a star cluster, or outshone by a neighbour's light",
    Status.OFF_CENTRE: "The position lies on the outskirts of a source, or on one of its knots",
    Status.PSF_ASSUMED: "Nothing gave the PSF, so the survey profile's seeing stands in for it",
    Status.NEAR_INFRARED: "A band between 1 and 2 microns was used, and the model was trained on optical images",
}

#: Bits that leave the class standing. Any other sets both flags to -1.
LESSER = Status.CLIPPED | Status.NEIGHBOUR | Status.MISSING_BAND | Status.MASKED_PIXELS | Status.PSF_ASSUMED
LESSER |= Status.NEAR_INFRARED
FATAL = ~LESSER


def status_table() -> str:
    """The registry as a Markdown table."""
    rows = (f"| {bit.value} | `{bit.name}` | {'-1' if bit & FATAL else 'kept'} | {MEANINGS[bit]} |" for bit in Status)
    return "\n".join(["| Value | Name | Flags | Meaning |", "|---|---|---|---|", *rows])
