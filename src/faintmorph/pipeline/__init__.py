"""Tile footprints, assigning rows to tiles, the three modes of `classify`, and the catalogue that they make."""
