"""Scoring each patch of a view as tumor or not, learned from masks or from class labels alone."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from brainlib.data.scans import Scans
from brainlib.features.patches import Patches
from brainlib.progress import progress

CHUNK = 64  # views whose tokens are in memory at once
INSIDE, ANYWHERE = 8, 16  # patches per view to train on, from the mask and at random
HIDDEN, STEPS, BATCH = 64, 700, 256
GUESSED, ROUNDS = 4, 2  # patches in a guessed mask, and how often the guess is refined


@dataclass(frozen=True, eq=False)
class Localizer:
    """A perceptron with one hidden layer, from a patch's token to the log-odds of tumor."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def scores(self, tokens: np.ndarray) -> np.ndarray:
        """From (views, patches, width) to (views, patches)."""
        hidden = tokens.reshape(-1, tokens.shape[-1]) @ self.weights[0] + self.biases[0]
        return (np.maximum(hidden, 0) @ self.weights[1] + self.biases[1]).reshape(len(tokens), -1)


def token_chunks(patches: Patches, views: Scans) -> Iterator[tuple[slice, np.ndarray]]:
    """Rows and their tokens, class token first. All at once would take gigabytes."""
    for start in progress(range(0, len(views), CHUNK), "Looking at patches"):
        rows = slice(start, start + CHUNK)
        yield rows, patches.transform(views[rows])


def train_localizer(patches: Patches, views: Scans, coverage: np.ndarray, seed: int) -> Localizer:
    """`coverage` is the share of each patch that is tumor, shaped (views, patches)."""
    rng = np.random.default_rng(seed)
    inside = _highest(coverage * rng.uniform(0.3, 1, coverage.shape), INSIDE)
    chosen = np.hstack([inside, rng.integers(coverage.shape[1], size=(len(views), ANYWHERE))])
    # Relative to the fullest patch, since a small tumor may fill none by half.
    is_tumor = (coverage > 0) & (coverage >= coverage.max(axis=1, keepdims=True) / 2)
    targets = np.take_along_axis(is_tumor, chosen, axis=1).ravel()
    batch = min(BATCH, len(targets))
    epochs = math.ceil(STEPS * batch / len(targets))
    network = MLPClassifier(
        (HIDDEN,), alpha=0.01, batch_size=batch, max_iter=epochs, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(_tokens_at(patches, views, chosen), targets)
    return Localizer(network.coefs_, network.intercepts_)


def guess_coverage(patches: Patches, views: Scans, seed: int) -> np.ndarray:
    """Stand-ins for masks: in each view, the few patches that speak most for its own class.

    This is multiple-instance learning. It finds what tells the classes apart, which is often the
    anatomy around a tumor and not the tumor.
    """
    rng = np.random.default_rng(seed)
    classes, own = np.unique(views.labels, return_inverse=True)
    means = [
        chunk[:, 1:].mean(axis=1, dtype=np.float32) for _, chunk in token_chunks(patches, views)
    ]
    # A first direction per class, from whole views.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        first = LogisticRegression(C=0.1).fit(np.concatenate(means), own).coef_
    directions = np.vstack([-first, first]) if len(classes) == 2 else first
    for remaining in range(ROUNDS, -1, -1):
        weights = directions.T.astype(np.float32)
        evidence = np.concatenate([t[:, 1:] @ weights for _, t in token_chunks(patches, views)])
        evidence -= evidence.mean(axis=1, keepdims=True)
        best = _highest(evidence[np.arange(len(views)), :, own], GUESSED)
        if not remaining:
            break
        # The best patches learn their view's class. Rivals and random ones learn "background".
        evidence[np.arange(len(views)), :, own] = -np.inf
        others = [
            _highest(evidence.max(axis=2), GUESSED),
            rng.integers(evidence.shape[1], size=best.shape),
        ]
        chosen = np.hstack([best, *others])
        targets = np.full(chosen.shape, len(classes))
        targets[:, :GUESSED] = own[:, np.newaxis]
        model = LogisticRegression(C=0.002, max_iter=25)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(_tokens_at(patches, views, chosen), targets.ravel())
        directions = model.coef_[:-1] - model.coef_[-1]
    coverage = np.zeros(evidence.shape[:2], np.float32)
    np.put_along_axis(coverage, best, 1, axis=1)
    return coverage


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-values, axis=1, kind="stable")[:, :count]


def _tokens_at(patches: Patches, views: Scans, chosen: np.ndarray) -> np.ndarray:
    """The tokens of each view's chosen patches, one per row."""
    picked = [
        np.take_along_axis(tokens[:, 1:], chosen[rows, :, np.newaxis], axis=1)
        for rows, tokens in token_chunks(patches, views)
    ]
    return np.concatenate(picked, dtype=np.float32).reshape(chosen.size, -1)
