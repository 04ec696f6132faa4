"""Figures about the data sets themselves."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.ticker import NullLocator, ScalarFormatter

from brainlib.data.groups.rule import Rule
from brainlib.plots.style import CLASS_COLORS, PALETTE, panels


def plot_sizes(images: pd.DataFrame) -> None:
    """One panel for each `dataset`, from the columns `label`, `width` and `height`."""
    sets = images.groupby("dataset")
    sides = images[["width", "height"]].to_numpy()
    limits = (sides.min() / 1.4, sides.max() * 1.4)
    # Rings over discs, so that neither hides the other where both have one size.
    styles: dict[bool, dict[str, Any]] = {
        True: {"label": "tumor", "color": CLASS_COLORS["tumor"], "lw": 0},
        False: {"label": "no tumor", "ec": CLASS_COLORS["notumor"], "fc": "none", "lw": 0.6},
    }
    for ax, (name, own) in zip(panels(len(sets), 3), sets, strict=True):
        for has_tumor, style in styles.items():
            counts = own[(own["label"] != "notumor") == has_tumor].value_counts(["width", "height"])
            width, height, count = counts.reset_index().to_numpy().T
            ax.scatter(width, height, 4 * count**0.5, alpha=0.7, **style)
        ax.set(xscale="log", yscale="log", title=name, xlabel="width (px)", ylabel="height (px)")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks([128, 512, 2048])
            axis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        ax.set(xlim=limits, ylim=limits)
    keys = [ax.scatter([], [], 40, **style) for style in styles.values()]
    ax.figure.legend(handles=keys, loc="center", bbox_to_anchor=(0.85, 0.27))


def plot_overlap(counts: pd.DataFrame) -> None:
    """`counts` has each set's size on its diagonal. Color is the share of the row's set."""
    (ax,) = panels(1, 1, 0.8)
    ax.figure.set_figwidth(6)  # type: ignore[union-attr]
    shares = 100 * counts.div(np.diag(counts), axis=0)
    sns.heatmap(
        shares,
        mask=np.eye(len(counts), dtype=bool),
        annot=counts,
        fmt=",d",
        cmap="Blues",
        vmin=0,
        vmax=100,
        linewidths=1,
        cbar_kws={"label": "% of the row's images"},
        ax=ax,
    )
    ax.set(xlabel="also in", ylabel="images of")
    ax.tick_params(length=0, rotation=0)


def plot_link_thresholds(pairs: pd.DataFrame, rule: Rule) -> None:
    """Histograms of measured pairs by their `truth`: copy, one person or two people."""
    colors = {"copy": "black", "one person": PALETTE[0], "two people": PALETTE[1]}
    slices = pairs[pairs["truth"] != "copy"]
    views = {
        "detail": (pairs, pairs["detail"], [rule.sure_detail, rule.copy_detail]),
        "neighbor score": (slices, rule.score(slices), [rule.neighbor_score, rule.sure_score]),
    }
    for ax, (name, (rows, values, cuts)) in zip(panels(2, 2, 0.8), views.items(), strict=True):
        for truth, own in values.groupby(rows["truth"]):
            style = {"color": colors[truth], "label": truth, "histtype": "step", "linewidth": 1.4}
            ax.hist(own.clip(0, 1), 50, range=(0, 1), log=True, **style)
        for cut in cuts:
            ax.axvline(cut, color="0.3", linestyle="--", linewidth=0.8)
        ax.set(xlabel=name, ylabel="pairs")
    figure = ax.figure
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
