"""The ring of rows that astropy decodes."""

import numpy as np
import pytest

from faintmorph.images.row_cache import RowCache


@pytest.mark.parametrize("block", [1, 16])
def test_boxes_taller_than_the_ring_decode_each_row_once(block):
    def decode(rows):
        decoded.extend(range(rows.start, rows.stop))
        return np.arange(rows.start, rows.stop)[:, None]

    decoded, rows = [], RowCache(decode, (4000, 10_000), np.int16, block)
    for top, height in [(0, 100), (50, 900), (300, 50), (200, 900), (900, 1000), (1500, 100)]:
        np.testing.assert_array_equal(rows[top : top + height, 5:6].ravel(), np.arange(top, top + height))
    assert len(decoded) == len(set(decoded))
