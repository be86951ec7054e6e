"""The split of labelled galaxies into a test fifth and five folds, by a hash of each galaxy's id."""

import hashlib

FOLDS = 5
TEST = -1  #: the fold of galaxies that no model is ever trained on


def fingerprint(content: bytes) -> int:
    """64 bits of SHA-256."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big")


def fold_of(galaxy_id: str) -> int:
    """`TEST` for a fifth of all ids, else a fold from 0 to 4. This rule must never change: models rely on it."""
    rest, fifth = divmod(fingerprint(galaxy_id.encode()), 5)
    return TEST if fifth == 0 else rest % FOLDS
