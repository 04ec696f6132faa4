"""A linear classifier whose probabilities are calibrated on held-out people."""

from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlib.data.splits import Split


def linear_classifier(C: float = 0.01) -> Pipeline:
    """Logistic regression on standardized features."""
    return make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=500))


class LinearHead(BaseEstimator):
    """`linear_classifier`, with its log-odds divided by one temperature.

    scikit-learn's temperature scaling grows without bound when the held-out rows hold no error,
    as they may in a small set. Here the targets are smoothed by one imagined error.
    """

    def __init__(self, C: float = 0.01) -> None:
        self.C = C

    def fit(self, features: np.ndarray, labels: np.ndarray, folds: list[Split]) -> Self:
        self.model_ = linear_classifier(self.C).fit(features, labels)
        held_out = _per_class(
            cross_val_predict(self.model_, features, labels, cv=folds, method="decision_function")
        )
        truth = labels[:, np.newaxis] == self.model_.classes_
        doubt = 1 / (len(labels) + 2)
        targets = np.where(truth, 1 - doubt, doubt / (truth.shape[1] - 1))

        def loss(temperature: float) -> float:
            return -(targets * log_softmax(held_out / temperature, axis=1)).sum()

        self.temperature_ = float(minimize_scalar(loss, bounds=(0.2, 50)).x)
        return self

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        scores = _per_class(self.model_.decision_function(features))
        return softmax(scores / self.temperature_, axis=1)


def _per_class(scores: np.ndarray) -> np.ndarray:
    """Two classes come as one column of log-odds."""
    return (np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores).astype(float)
