"""A support vector classifier for wide features."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

from brainlib.data.splits import Split
from brainlib.guards import check_kernel_fits


class Kernels:
    """Kernels between some rows and the training rows, all from one matrix product."""

    def __init__(self, train: np.ndarray) -> None:
        check_kernel_fits(*train.shape)
        # Centering changes no SVC and no distance, but keeps float32 products accurate.
        self.center = train.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.train = np.subtract(train, self.center, dtype=np.float32)
        self.scale = 1 / (train.shape[1] * float(train.var()) or 1)  # scikit-learn's gamma="scale"

    def products(self, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Dot products and squared distances. Without `rows`, among the training rows."""
        left = self.train if rows is None else np.subtract(rows, self.center, dtype=np.float32)
        dots = left @ self.train.T
        left_norms, train_norms = (np.einsum("ij,ij->i", side, side) for side in (left, self.train))
        return dots, np.maximum(left_norms[:, None] + train_norms - 2 * dots, 0)

    def kernel(
        self, products: tuple[np.ndarray, np.ndarray], kernel: str, gamma: float | str
    ) -> np.ndarray:
        dots, distances = products
        if kernel == "linear":
            return dots.astype(np.float64)
        if kernel == "rbf":
            width = self.scale if gamma == "scale" else float(gamma)
            return np.exp(-width * distances.astype(np.float64))
        raise ValueError(f"The kernel must be 'linear' or 'rbf', not {kernel!r}.")


class GramSVC(ClassifierMixin, BaseEstimator):
    """scikit-learn's SVC with sigmoid-calibrated probabilities, on a precomputed kernel.

    It is the same classifier, many times faster on thousands of features. Memory grows with the
    square of the training rows. `cv` gives the folds on which probabilities are calibrated.
    """

    def __init__(
        self,
        kernel: str = "linear",
        C: float = 1.0,
        gamma: float | str = "scale",
        cv: int | list[Split] = 5,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.cv = cv

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.kernels_ = Kernels(np.asarray(X))
        svc = SVC(kernel="precomputed", C=self.C)
        self.model_ = CalibratedClassifierCV(svc, cv=self.cv, ensemble=False)
        self.classes_ = self.model_.fit(self._kernel(None), y).classes_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(self._kernel(np.asarray(X)))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _kernel(self, rows: np.ndarray | None) -> np.ndarray:
        return self.kernels_.kernel(self.kernels_.products(rows), self.kernel, self.gamma)
