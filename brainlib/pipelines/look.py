"""One look at a view: find the tumor, and pool the tokens on it and around it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from sklearn.base import BaseEstimator

from brainlib.cache import cached_call
from brainlib.data.scans import Scans
from brainlib.features.checkpoints import checkpoint_named
from brainlib.features.patches import Coverage, Patches, View
from brainlib.pipelines.localizer import Localizer, guess_coverage, token_chunks, train_localizer

SOFTNESS = 1.5  # divides the localizer's log-odds before they become pooling weights
AROUND, NEAR = 0.094, 0.12  # widths in shares of the view: of the surroundings, and of one lesion
PLACES = 16  # centers snap to this grid, so that folds share most of their zoomed views
FEWEST_MASKS = 10
MOST_TEACHERS = 4000  # views to train a localizer on, which bounds its memory


@dataclass(frozen=True, eq=False)
class Sight:
    """What a look saw, one row per view.

    Attributes:
        attention: a square map of pooling weights, which sum to one.
        whole, lesion, around: the class token, and the patch tokens pooled by `attention` and by
            a blurred copy of it.
    """

    attention: np.ndarray
    whole: np.ndarray
    lesion: np.ndarray
    around: np.ndarray

    def centers(self) -> np.ndarray:
        """(x, y) of the strongest lesion, in shares of the view."""
        cells = self.attention.shape[1]
        places = (
            np.stack(np.meshgrid(range(cells), range(cells)), -1).reshape(-1, 2) + 0.5
        ) / cells
        weights = gaussian_filter(self.attention, (0, 0.5, 0.5)).reshape(-1, cells**2)
        peaks = places[weights.argmax(axis=1), np.newaxis]
        weights = weights * np.exp(-((places - peaks) ** 2).sum(axis=2) / (2 * NEAR**2))
        return weights @ places / weights.sum(axis=1, keepdims=True)


class Look(BaseEstimator):
    """A frozen DINOv2 at one size, with a localizer trained on its patch tokens.

    Attributes:
        masks_: how many masks taught the localizer. With none, it learned from guessed ones.
    """

    def __init__(self, network: str, size: int, seed: int = 0) -> None:
        self.network = network
        self.size = size
        self.seed = seed

    def views(
        self, scans: Scans, centers: np.ndarray | None = None, side: float = 1.0, **style: Any
    ) -> Scans:
        """The whole heads or, given `centers`, squares around them. `style` is passed to `View`."""
        centers = np.full((len(scans), 2), 0.5) if centers is None else centers
        snapped = (np.round(centers * PLACES) / PLACES).tolist()
        return scans.with_sources(
            [
                View(source, self.size, (x, y), side, **{"even": True, **style})
                for source, (x, y) in zip(scans.sources, snapped, strict=True)
            ]
        )

    def fit(self, views: Scans) -> Self:
        self.localizer_, self.masks_ = cached_call(taught_localizer, self, views)
        return self

    def see(self, views: Scans, attention: np.ndarray | None = None) -> Sight:
        """`attention`, a map per view on any scale, takes the localizer's place."""
        guide = self.localizer_ if attention is None else attention
        return cached_call(pooled_tokens, self.patches, guide, views.blind())

    @property
    def patches(self) -> Patches:
        return Patches(self.network, self.size)

    def coverage(self, views: Scans) -> np.ndarray:
        """The share of each patch that the mask covers, shaped (views, patches)."""
        cells = self.size // (checkpoint_named(self.network).patch or 1)
        return Coverage(cells).transform(views).reshape(len(views), -1)


def taught_localizer(look: Look, views: Scans) -> tuple[Localizer, int]:
    def at_most(scans: Scans) -> Scans:
        drawn = np.random.default_rng(look.seed).permutation(len(scans))[:MOST_TEACHERS]
        return scans[np.sort(drawn)]

    masked = at_most(views[np.array([source.has_mask for source in views.sources])])
    coverage = look.coverage(masked) if len(masked) else np.empty((0, 0))
    masks = int(coverage.any(axis=1).sum())
    if masks >= FEWEST_MASKS:
        return train_localizer(look.patches, masked, coverage, look.seed), masks
    views = at_most(views)
    coverage = guess_coverage(look.patches, views, look.seed)
    return train_localizer(look.patches, views, coverage, look.seed), 0


def pooled_tokens(patches: Patches, guide: Localizer | np.ndarray, views: Scans) -> Sight:
    parts = []
    for rows, chunk in token_chunks(patches, views):
        tokens = chunk[:, 1:].astype(np.float32)
        if isinstance(guide, Localizer):
            weights = softmax(guide.scores(tokens) / SOFTNESS, axis=1)
        else:
            weights = guide[rows].reshape(len(tokens), -1).astype(np.float32) + 1e-9
            weights /= weights.sum(axis=1, keepdims=True)
        cells = round(weights.shape[1] ** 0.5)
        attention = weights.reshape(-1, cells, cells)
        blurred = gaussian_filter(attention, (0, AROUND * cells, AROUND * cells))
        pooled = np.stack([weights, blurred.reshape(weights.shape)], axis=1) @ tokens
        parts.append((attention, chunk[:, 0].astype(np.float32), pooled[:, 0], pooled[:, 1]))
    return Sight(*map(np.concatenate, zip(*parts, strict=True)))
