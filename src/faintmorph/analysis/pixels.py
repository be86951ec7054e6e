"""What a report learns from the images themselves: galleries, and measured structure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from faintmorph.analysis.page import Gallery, Thumbnail
from faintmorph.analysis.results import Results
from faintmorph.analysis.thumbnails import centred_picture
from faintmorph.catalogs.angles import pixels_in
from faintmorph.catalogs.matching import take_rows
from faintmorph.errors import InputError
from faintmorph.imaging.centred import Centred, load_file, load_tile
from faintmorph.imaging.files import find_groups
from faintmorph.imaging.headers import band_list
from faintmorph.imaging.measure import Measurement, border_sky, measure_galaxy
from faintmorph.imaging.stamps import Pixels
from faintmorph.imaging.structure import measure_structure
from faintmorph.imaging.surveys import Survey
from faintmorph.imaging.tiles import Tile, describe
from faintmorph.outputs import PathLike
from faintmorph.pipeline.cutouts import read_box
from faintmorph.pipeline.index import build_index
from faintmorph.pipeline.plan import assign, rows_by_tile
from faintmorph.pipeline.tasks import open_tile

_TILES, _MEASURED, _LEAST_SECURE = 4, 800, 14
_MAX_BOX = 1500


class Images:
    """The images that a catalogue was made from. `rows` are the classified galaxies that a sample may be drawn from."""

    def __init__(
        self, results: Results, paths: Sequence[PathLike], survey: Survey | None, rng: np.random.Generator
    ) -> None:
        self._results, self._survey, self._bands = results, survey, band_list(results.options.get("bands"))
        self.rows = np.flatnonzero(results.classified)
        self.tiles: list[Tile] = []
        if "FILE" in results.source.fields:
            self._groups = {str(file.path.absolute()): group for group in find_groups(paths) for file in group.files}
            self._groups |= {Path(path).name: group for path, group in self._groups.items()}
            return
        # Reading a tile costs far more than cutting from it, so a few tiles give all the galaxies.
        index = build_index(paths, survey, self._bands, None)
        filled = np.bincount(results.tile[self.rows], minlength=len(results.tile_names))
        names = {placed.tile.name for placed in index.tiles}
        present = [at for at in rng.permutation(len(filled)) if filled[at] and results.tile_names[at] in names]
        enough = max(_TILES, int(np.searchsorted(np.cumsum(filled[present]), _MEASURED)) + 1)
        self.rows = self.rows[np.isin(results.tile[self.rows], present[:enough])] if present else self.rows
        chosen = assign(index.tiles, results.ra[self.rows], results.dec[self.rows])
        self._plan = [(index.tiles[number].tile, self.rows[rows]) for number, rows in rows_by_tile(chosen).items()]
        self.tiles, self.rows = [tile for tile, _ in self._plan], self.rows[chosen >= 0]
        if results.classified.any() and not self.rows.size:
            raise InputError(
                ", ".join(map(str, paths)), f"cover none of the classified galaxies of {results.source.name}"
            )

    def _from_files(self, rows: np.ndarray) -> Iterator[tuple[int, Centred, Measurement]]:
        files = take_rows(self._results.source, rows, ["FILE"])["FILE"].to_pylist()
        for row, file in zip(rows, files, strict=True):
            group = self._groups.get(str(Path(file).absolute())) or self._groups.get(Path(file).name)
            if group is None:
                raise InputError(file, "is in the catalogue, but not among the images given")
            if group.files[0].is_picture:
                galaxy = load_file(group.files[0].path, stretch=self._results.options.get("stretch"), colour=True)
            else:
                galaxy = load_tile(describe(group, self._survey)[0], self._bands)
            yield row, galaxy, galaxy.measure()

    def galaxies(self, rows: np.ndarray) -> Iterator[tuple[int, Centred, Measurement]]:
        """Each of these rows as a measured stamp, in whatever order reads fastest."""
        if not self.tiles:
            yield from self._from_files(rows)
            return
        results = self._results
        for tile, own in self._plan:
            some = np.intersect1d(own, rows)
            with open_tile(tile, results.ra[some], results.dec[some]) as opened:
                for at in np.argsort(opened.y):
                    radius = results.radius[some[at]] * pixels_in(
                        results.radius_unit, tile.reference.pixel_scale_arcsec
                    )
                    galaxy, x, y = box_of_bands(
                        tile, opened.places(at), int(min(_MAX_BOX, 17 * np.nan_to_num(radius, nan=6) + 8))
                    )
                    if radius > 0:  # the radius that it was classified by
                        sky, _ = border_sky(galaxy.bands[galaxy.reference])
                        yield some[at], galaxy, Measurement(x, y, float(radius), math.nan, sky)
                    else:
                        yield some[at], galaxy, measure_galaxy(galaxy.bands[galaxy.reference], (x, y))


def box_of_bands(
    tile: Tile, places: list[tuple[Pixels, float, float, float]], side: int
) -> tuple[Centred, float, float]:
    """The bands that share the reference's pixels, about a position, and that position in the box."""
    kept = [at for at, plane in enumerate(tile.planes) if plane.same_grid(tile.reference)]
    boxes = [read_box(image, x, y, side) for image, x, y, _ in map(places.__getitem__, kept)]
    _, x, y, _ = places[kept[0]]
    galaxy = Centred(tuple(box for box, _, _ in boxes), Tile(tile.name, tuple(tile.planes[at] for at in kept)))
    return galaxy, x - boxes[0][1], y - boxes[0][2]


@dataclass(frozen=True)
class Looked:
    """Figure 16, the least secure galaxies, and the structure of a random sample, whose rows are `rows`."""

    classes: Gallery
    least_secure: Gallery
    rows: np.ndarray
    concentration: np.ndarray
    ellipticity: np.ndarray


def _gallery_rows(
    results: Results, rows: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, list[int | None]], list[str]]:
    some = results[rows]
    ltg, edge_on = some.ltg, some.edge_on
    classes = {
        "Robust ETG": (ltg == 4) & (edge_on == 0),
        "Secure, intermediate": (ltg == 2) | (ltg == 3),
        "Robust LTG": (ltg == 5) & (edge_on == 0),
        "Robust edge-on": (edge_on == 3) & some.late,
        "Robust edge-on ETG": (edge_on == 3) & some.early,
    }
    by_magnitude = len(some) > 0 and np.isfinite(some.magnitude).mean() > 0.8
    measure, form = (some.magnitude, "mag {:.1f} to {:.1f}") if by_magnitude else (-some.snr, "S/N {:.0f} to {:.0f}")
    edges = np.nanquantile(measure, [0, 0.06, 0.16, 0.32, 0.52, 0.76, 1]) if len(some) else np.empty(0)
    bins = [(measure >= low) & (measure <= high) for low, high in pairwise(edges)]
    picks = {
        name: [int(rng.choice(rows[both])) if (both := marks & each).any() else None for each in bins]
        for name, marks in classes.items()
    }
    return picks, [form.format(abs(low), abs(high)) for low, high in pairwise(edges)]


def look(results: Results, images: Images, rng: np.random.Generator) -> Looked:
    """One pass over the images, for the galleries and the measurements."""
    picks, titles = _gallery_rows(results, images.rows, rng)
    doubt = np.abs(results.p_ltg[images.rows] - 0.5) + results.secure[images.rows]
    doubtful = images.rows[np.argsort(doubt)[:_LEAST_SECURE]].tolist()
    shown = sorted({*doubtful, *(row for line in picks.values() for row in line if row is not None)})
    sample = np.sort(rng.choice(images.rows, min(_MEASURED, len(images.rows)), replace=False))
    id_name = results.column("id")
    ids = take_rows(results.source, np.array(shown, int), [id_name])[id_name].to_pylist() if id_name else shown
    names = {
        row: Path(str(each)).name if id_name == "FILE" else str(each) for row, each in zip(shown, ids, strict=True)
    }

    thumbnails: dict[int | None, Thumbnail] = {}
    structure = {}
    for row, galaxy, found in images.galaxies(np.union1d(sample, np.array(shown, int))):
        structure[row] = measure_structure(galaxy.bands[galaxy.reference], found)
        if row in names:
            known = {"mag": results.magnitude[row], "z": results.redshift[row]}
            where = ", ".join(
                f"{key} {value:.{1 + (key == 'z')}f}" for key, value in known.items() if math.isfinite(value)
            )
            chances = [f"P(LTG) {results.p_ltg[row]:.2f}", f"P(edge-on) {results.p_edge_on[row]:.2f}"]
            thumbnails[row] = Thumbnail(centred_picture(galaxy, found), [*filter(None, (names[row], where)), *chances])
    half = _LEAST_SECURE // 2
    least = {
        f"{at + 1} to {min(at + half, len(doubtful))}": list(map(thumbnails.get, doubtful[at : at + half]))
        for at in range(0, len(doubtful), half)
    }
    classes = Gallery({name: list(map(thumbnails.get, line)) for name, line in picks.items()}, titles)
    return Looked(classes, Gallery(least), sample, *np.array([structure[row] for row in sample]).reshape(-1, 2).T)
