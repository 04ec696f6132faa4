"""The book's figure style. Its colors stay apart for color-blind readers."""

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

PALETTE = sns.color_palette("colorblind")
DARK = (0.1, 0.1, 0.1)
CLASS_COLORS = {
    "glioma": PALETTE[0],
    "meningioma": PALETTE[1],
    "pituitary": PALETTE[2],
    "notumor": DARK,  # a middle gray would pass for the green
    "tumor": PALETTE[3],
}
PROTOCOL_COLORS = {"as published": PALETTE[1], "leak-free": PALETTE[0], "external": PALETTE[2]}
PROTOCOL_COLORS |= {
    "by slice": PALETTE[1],
    "naive": PALETTE[1],
    "by person": PALETTE[0],
    "on another source": PALETTE[2],
}
SERIES_COLORS = [*PALETTE[:3], DARK]  # the palette's fourth would pass for its second
WIDTH = 6  # inches: narrow, so that a figure's text can still be read on a phone


def use_style() -> None:
    sns.set_theme(
        context="paper",
        style="ticks",
        palette=PALETTE,
        font_scale=1.1,
        rc={
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.constrained_layout.hspace": 0.06,  # keeps a title off the label above it
            "figure.dpi": 125,
            "figure.figsize": (WIDTH, 3.2),
            "image.cmap": "gray",
            "legend.frameon": False,
        },
    )


def panels(count: int, columns: int, aspect: float = 1.0) -> list[Axes]:
    """`count` axes in rows that fill the text column, each `aspect` times as high as wide."""
    columns = min(columns, count)
    rows = -(-count // columns)
    side = WIDTH / max(columns, 2)
    _, grid = plt.subplots(rows, columns, figsize=(side * columns, side * aspect * rows))
    axes = list(np.ravel(grid))
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]
