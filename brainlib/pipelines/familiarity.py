"""Telling an image that is unlike the training data."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from brainlib.data.splits import Split

ROWS_PER_CENTER, MOST_CENTERS = 20, 32


class Familiarity(BaseEstimator):
    """The cosine distance from an embedding to the nearest of a few centers of the training rows.

    An image is unfamiliar beyond `margin` times the distance within which 99% of held-out
    people's slices lie. The margin leaves room for another scanner's brain scans.
    """

    def __init__(self, margin: float = 1.5, seed: int = 0) -> None:
        self.margin = margin
        self.seed = seed

    def fit(self, embeddings: np.ndarray, folds: list[Split]) -> Self:
        held_out = [
            _distances(embeddings[test], self._centers(embeddings[train])) for train, test in folds
        ]
        self.limit_ = self.margin * float(np.quantile(np.concatenate(held_out), 0.99))
        self.centers_ = self._centers(embeddings)
        return self

    def strangeness(self, embeddings: np.ndarray) -> np.ndarray:
        """The distance in units of the limit: above one is unfamiliar."""
        return _distances(embeddings, self.centers_) / max(self.limit_, 1e-6)

    def _centers(self, embeddings: np.ndarray) -> np.ndarray:
        count = int(np.clip(len(embeddings) // ROWS_PER_CENTER, 1, MOST_CENTERS))
        clusters = KMeans(count, max_iter=20, random_state=self.seed).fit(normalize(embeddings))
        return normalize(clusters.cluster_centers_)


def _distances(embeddings: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return 1 - (normalize(embeddings) @ centers.T).max(axis=1)
