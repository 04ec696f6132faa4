"""Pictures of slices."""

from collections.abc import Mapping, Sequence

import numpy as np

from brainlib.data.scans import Scans
from brainlib.plots.style import PALETTE, panels


def plot_images(images: Mapping[str, np.ndarray], columns: int = 5) -> None:
    """Titled images. uint8 keeps its gray levels, and anything else is stretched."""
    for ax, (title, image) in zip(panels(len(images), columns, 1.12), images.items(), strict=True):
        low, high = (0, 255) if image.dtype == np.uint8 else (None, None)
        ax.imshow(image, cmap="gray", vmin=low, vmax=high)
        ax.set_title(title, fontsize="small", parse_math=False)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set(visible=True, linewidth=0.5)  # or a white picture has no edge


def plot_scans(scans: Scans, titles: Sequence[str] | None = None, columns: int = 5) -> None:
    """Every scan, titled with its label unless `titles` are given, with any mask outlined."""
    titles = scans.table["label"].tolist() if titles is None else titles
    for row, (ax, title) in enumerate(zip(panels(len(scans), columns, 1.12), titles, strict=True)):
        ax.imshow(scans.image(row), cmap="gray", vmin=0, vmax=255)
        mask = scans.mask(row)
        if mask is not None and mask.any():
            ax.contour(mask, [0.5], colors=[PALETTE[1]], linewidths=0.8)
        ax.set_title(title, fontsize="small", parse_math=False)
        ax.set_axis_off()
