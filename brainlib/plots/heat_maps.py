"""Heat maps laid over slices."""

from collections.abc import Sequence

import numpy as np

from brainlib.data.scans import Scans
from brainlib.plots.style import PALETTE, panels

FAINTEST_PEAK = 0.1  # a map is stretched to its peak, but one that is all but flat stays faint


def plot_heat_maps(
    scans: Scans, maps: Sequence[np.ndarray], titles: Sequence[str], columns: int = 3
) -> None:
    """Each map, of any size, stretched over its scan."""
    axes = panels(len(scans), columns, 1.15)
    for row, (ax, heat, title) in enumerate(zip(axes, maps, titles, strict=True)):
        extent = ax.imshow(scans.image(row), cmap="gray", vmin=0, vmax=255).get_extent()
        strength = 0.6 * heat.clip(0) / max(heat.max(), FAINTEST_PEAK)
        tint = np.dstack([np.broadcast_to(PALETTE[3], (*heat.shape, 3)), strength])
        ax.imshow(tint, extent=extent, interpolation="bilinear")
        ax.set_title(title, fontsize="small", parse_math=False)
        ax.set_axis_off()
