"""A classifier on concatenated descriptors, whose training side may be enlarged first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone

from brainlib.cache import cached_call
from brainlib.data.augment import Augmentation
from brainlib.data.scans import Scans
from brainlib.data.splits import inner_folds
from brainlib.features.base import Descriptor
from brainlib.pipelines.base import ScanClassifier


class Enlarger(Protocol):
    def extra(self, scans: Scans) -> Scans:
        """Further labeled images, made from these alone."""


@dataclass(frozen=True)
class Copies:
    """`per_class` edited copies of each class, spread evenly over its images."""

    augmentation: Augmentation
    per_class: int = 1000

    def extra(self, scans: Scans) -> Scans:
        classes = [scans[scans.labels == label] for label in scans.classes]
        filled = [self.augmentation.balance(c, len(c) + self.per_class)[len(c) :] for c in classes]
        return Scans.concat(filled)


class Enlarged(ScanClassifier):
    """Fits `classifier` on the training scans and on whatever `enlarger` makes of them.

    Attributes:
        classifier_: the fitted copy, whose classes are positions in `classes_`.
        report_: the numbers of `features`, and of `given` and `added` images.
    """

    def __init__(
        self, features: Sequence[Descriptor], classifier: Any, enlarger: Enlarger | None = None
    ) -> None:
        self.features = features
        self.classifier = classifier
        self.enlarger = enlarger

    def _fit(self, scans: Scans) -> None:
        pool = Scans.concat([scans, self.enlarger.extra(scans)]) if self.enlarger else scans
        rows = concatenated(self.features, pool)
        numbers = np.searchsorted(self.classes_, pool.labels)  # XGBoost takes no class names
        classifier = clone(self.classifier)
        for name in classifier.get_params():
            if name.rpartition("__")[2] == "cv":  # calibration must keep people apart too
                classifier.set_params(**{name: inner_folds(numbers, pool.groups)})
        self.classifier_ = cached_call(fitted_classifier, classifier, rows, numbers)
        added = len(pool) - len(scans)
        self.report_ = {"features": rows.shape[1], "given": len(scans), "added": added}

    def _predict_proba(self, scans: Scans) -> np.ndarray:
        return self.classifier_.predict_proba(concatenated(self.features, scans))


def concatenated(features: Sequence[Descriptor], scans: Scans) -> np.ndarray:
    """One float32 row per scan: each descriptor's values, flattened, in turn."""
    parts = [descriptor.transform(scans).reshape(len(scans), -1) for descriptor in features]
    return np.hstack(parts, dtype=np.float32)


def fitted_classifier(classifier: Any, rows: np.ndarray, numbers: np.ndarray) -> Any:
    return classifier.fit(rows, numbers)
