"""Dividing one island of light among its sources, in such a way that a galaxy keeps its own knots, arms and lobes."""

import numpy as np

from faintmorph.runtime.compiled import kernel

SKY = -1  #: the label of a pixel that belongs to no source
_LOW_HALF = 2**32 - 1

# A distinct peak is a piece of the source beside it if little light stands above the saddle between them:
_PIECE_OF_OWN_LIGHT = 0.3  # under this fraction of the light on its own side of the saddle, and
_PIECE_OF_JOINT_LIGHT = 0.04  # under this fraction of the two together; equal stars part at 1.4 FWHM.
# It must also lie in that source's body, so that under this fraction of the source's light stands above the saddle:
_BODY = 0.55  # for an exponential disc, within 1.7 half-light radii

#: The pixels that climb to one peak. `height` is the peak's above its saddle. `light` and `area` are, so far, those of
#: all the basins that have met, and are kept in the `root` that they share.
_BASIN = np.dtype([(name, "f8") for name in ("x", "y", "peak", "flux", "height", "light", "area")])
#: Where two sets of basins first meet: the basin on each side, the light of each set above it, the lower peak's height.
_SADDLE = np.dtype(
    [("lesser", "i8"), ("greater", "i8"), ("lesser_light", "f8"), ("greater_light", "f8"), ("height", "f8")]
)


@kernel
def _root(parent: np.ndarray, node: int) -> int:
    while parent[np.uint64(node)] != node:
        parent[np.uint64(node)] = parent[np.uint64(parent[np.uint64(node)])]
        node = parent[np.uint64(node)]
    return node


@kernel
def flood(image: np.ndarray, order: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Label each pixel of `order`, which runs from the highest down, with the basin of its highest neighbour.

    Returns the basins, which are numbered from the highest peak, and the saddles.
    """
    (height, width), bits = image.shape, image.view(np.int32)
    basins, saddles, parent = (
        np.empty(len(order), _BASIN),
        np.empty(len(order), _SADDLE),
        np.empty(len(order), np.int64),
    )
    count = joins = 0
    for pixel in order:
        row = int(np.uint32(pixel) // np.uint32(width))
        column = pixel - row * width
        below, above = np.uint64(max(row - 1, 0)), np.uint64(min(row + 1, height - 1))
        left, right = np.uint64(max(column - 1, 0)), np.uint64(min(column + 1, width - 1))
        rows, columns = (below, np.uint64(row), above), (left, np.uint64(column), right)
        # A key orders neighbours by height, has the label in its low half, and is -1 for `SKY`: no branch is needed.
        highest, first, last = SKY, _LOW_HALF, SKY
        for down in range(3):
            for across in range(3):
                at = rows[down], columns[across]
                key = int(bits[at]) * 2**32 | int(labels[at])
                highest, first, last = max(highest, key), min(first, key & _LOW_HALF), max(last, labels[at])
        value, own = image[row, column], SKY if highest == SKY else highest & _LOW_HALF
        if own == SKY:
            own, count, basin = count, count + 1, basins[count]
            basin["x"], basin["y"], basin["peak"], basin["height"] = column, row, value, value
            parent[own], basin["flux"], basin["light"], basin["area"] = own, 0, 0, 0
        for neighbour in range(9 if first < last else 0):
            other = int(labels[rows[neighbour // 3], columns[neighbour % 3]])
            if other == SKY or other == own:  # noqa: SIM109
                continue
            mine, theirs = _root(parent, own), _root(parent, other)
            if mine == theirs:
                continue
            my_light = basins[mine]["light"] - value * basins[mine]["area"]
            their_light = basins[theirs]["light"] - value * basins[theirs]["area"]
            higher, lower, saddle = basins[min(mine, theirs)], basins[max(mine, theirs)], saddles[joins]
            saddle["height"] = lower["height"] = lower["peak"] - value
            saddle["lesser"], saddle["greater"] = (own, other) if my_light < their_light else (other, own)
            saddle["lesser_light"], saddle["greater_light"] = min(my_light, their_light), max(my_light, their_light)
            parent[max(mine, theirs)], joins = min(mine, theirs), joins + 1
            higher["light"] += lower["light"]
            higher["area"] += lower["area"]
        labels[row, column], root = own, basins[_root(parent, own)]
        basins[own]["flux"] += value
        root["light"] += value
        root["area"] += 1
    return basins[:count], saddles[:joins]


@kernel
def group(basins: np.ndarray, saddles: np.ndarray, distinct: float) -> np.ndarray:
    """For each basin, the highest basin of its source. A peak less than `distinct` above its saddle is noise."""
    source = np.empty(len(basins), np.int64)
    for basin in range(len(basins)):
        source[basin] = basin
    for merge_pieces in range(2):  # bumps of noise go first, so that pieces are weighed with all their light
        for saddle in saddles:
            lesser, greater = _root(source, saddle["lesser"]), _root(source, saddle["greater"])
            own, other = basins[lesser]["flux"], basins[greater]["flux"]
            limit = min(_PIECE_OF_OWN_LIGHT * own, _PIECE_OF_JOINT_LIGHT * (own + other))
            piece = saddle["lesser_light"] < limit and saddle["greater_light"] < _BODY * other
            if lesser != greater and (piece if merge_pieces else saddle["height"] < distinct):
                source[max(lesser, greater)], basins[min(lesser, greater)]["flux"] = min(lesser, greater), own + other
    for basin in range(len(basins)):
        source[basin] = source[source[basin]]
    return source
