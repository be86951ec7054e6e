"""Figure 1 of Vega-Ferrero et al. (2021), for any stamp: one galaxy, made fainter and fainter."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from faintmorph.plotting.colour import to_rgb
from faintmorph.redshifting.observation import Observation

MAGNITUDES = (18.0, 19.0, 20.5, 21.5)  #: the r magnitudes of the faint panels


def sequence_figure(panels: Sequence[tuple[Observation, str]]) -> Figure:
    """Stamps side by side, each with its caption at the top and its size in pixels at the bottom."""
    figure = Figure(figsize=(2.2 * len(panels), 2.2), layout="constrained")
    for axes, (stamp, caption) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        rgb = to_rgb(np.stack(stamp.centred().arrays()), in_flux=stamp.zero_point is not None)
        axes.imshow(rgb, interpolation="nearest")
        axes.set_axis_off()
        size = f"{stamp.pixels.shape[2]} \N{MULTIPLICATION SIGN} {stamp.pixels.shape[1]} px"
        for y, align, text in ((0.97, "top", caption), (0.03, "bottom", size)):
            axes.text(0.04, y, text, color="white", va=align, transform=axes.transAxes, parse_math=False)
    return figure
