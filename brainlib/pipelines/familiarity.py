"""Telling an image that is unlike the training data."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from brainlib.data.scans import Scans
from brainlib.features.patches import Patches
from brainlib.pipelines.localizer import token_chunks

MOST_VIEWS, MOST_PATCHES = 600, 15_000
PATCHES_PER_CENTER, MOST_CENTERS = 20, 256


class Familiarity(BaseEstimator):
    """The mean cosine distance from an image's patches to their nearest kinds of training patch.

    Patches tell an abdomen from a head better than the class token does. An image is unfamiliar
    beyond `margin` times the distance within which 99% of held-out people's slices lie. The
    margin leaves room for another scanner's brain scans.
    """

    def __init__(self, patches: Patches, margin: float = 1.1, seed: int = 0) -> None:
        self.patches = patches
        self.margin = margin
        self.seed = seed

    def fit(self, views: Scans, held_out: Scans) -> Self:
        rng = np.random.default_rng(self.seed)
        views, held_out = (s[rng.permutation(len(s))[:MOST_VIEWS]] for s in (views, held_out))
        per_view = MOST_PATCHES // len(views)
        drawn = [
            _directions(tokens[1:][rng.permutation(len(tokens) - 1)[:per_view]])
            for _, chunk in token_chunks(self.patches, views)
            for tokens in chunk
        ]
        sample = np.concatenate(drawn)
        count = int(np.clip(len(sample) // PATCHES_PER_CENTER, 1, MOST_CENTERS))
        kinds = KMeans(count, init="random", n_init=1, max_iter=5, random_state=self.seed)
        self.centers_ = normalize(kinds.fit(sample).cluster_centers_)
        self.limit_ = self.margin * float(np.quantile(self._distances(held_out), 0.99))
        return self

    def strangeness(self, views: Scans) -> np.ndarray:
        """The distance in units of the limit: above one is unfamiliar."""
        return self._distances(views) / max(self.limit_, 1e-6)

    def _distances(self, views: Scans) -> np.ndarray:
        nearness = [
            (_directions(tokens[1:]) @ self.centers_.T).max(axis=1).mean()
            for _, chunk in token_chunks(self.patches, views)
            for tokens in chunk
        ]
        return 1 - np.array(nearness)


def _directions(tokens: np.ndarray) -> np.ndarray:
    """Unit vectors of the final layer, which is each token's second half."""
    final = tokens[:, tokens.shape[1] // 2 :].astype(np.float32)
    return final / np.linalg.norm(final, axis=1, keepdims=True)
