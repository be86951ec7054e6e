"""The kept inventory saves time, and nothing that befalls it changes a result."""

import pytest
from helpers import write_bands

from faintmorph.pipeline import footprints, header_cache

DAMAGE = {
    "empty": lambda _: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "flipped": lambda content: content[:99] + bytes([content[99] ^ 4]) + content[100:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(header_cache, "_CACHE_FROM", 1)
    read, original = [], footprints.take_inventory
    monkeypatch.setattr(footprints, "take_inventory", lambda *given: read.append(1) or original(*given))
    arguments = [write_bands(tmp_path / "images")], None, None, 1
    tiles = footprints.build_index(*arguments).tiles
    (file,) = (tmp_path / "faintmorph").iterdir()
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [footprints.build_index(*arguments).tiles for _ in range(2)] == [tiles, tiles]
    assert len(read) == 2
