"""A conditional GAN, hybrid features and XGBoost (doi 10.1007/s13755-022-00193-9)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from brainlib.cache import Entry, Stage
from brainlib.data.augment import Augmentation
from brainlib.data.scans import Scans
from brainlib.data.splits import GroupedFolds, fit_grouped
from brainlib.features.base import Descriptor
from brainlib.features.frft import FrftBlocks
from brainlib.features.geometry import Geometry
from brainlib.features.pixels import Equalized
from brainlib.features.pretrained import Pretrained, precision
from brainlib.pipelines.base import PaperMethod, ScanClassifier


class Oversampler(Protocol):
    def extra(self, scans: Scans) -> Scans:
        """Further labeled images, made from these alone."""


@Stage("augmented copies", 1)
@dataclass(frozen=True)
class AugmentedCopies:
    """`per_class` edited copies of each class, spread evenly over its images."""

    augmentation: Augmentation
    per_class: int = 1000

    def extra(self, scans: Scans) -> Scans:
        """The copies alone."""
        classes = [scans[scans.labels == label] for label in scans.classes]
        filled = [self.augmentation.balance(c, len(c) + self.per_class)[len(c) :] for c in classes]
        return Scans.concat(filled)


@Stage("feature classifier", 1, GroupedFolds)
@dataclass(eq=False, repr=False)
class FeatureClassifier(ScanClassifier):
    """Fits `classifier` on the training scans and on whatever `oversampler` makes of them.

    Attributes:
        classifier_: the fitted copy, whose classes are positions in `classes_`.
        report_: the numbers of `features`, and of `given` and `added` images.
    """

    features: Sequence[Descriptor]
    classifier: Any
    oversampler: Oversampler | None = None

    def _fit(self, scans: Scans) -> None:
        pool = Scans.concat([scans, self.oversampler.extra(scans)]) if self.oversampler else scans
        rows = concatenated(self.features, pool)
        given = self.classifier, rows, self._numbers(pool), pd.factorize(pool.groups)[0]
        entry = Entry("training", FeatureClassifier, *given)
        self.classifier_ = entry.load_or(lambda: fit_grouped(*given))
        added = len(pool) - len(scans)
        self.report_ = {"features": rows.shape[1], "given": len(scans), "added": added}

    def _predict_proba(self, scans: Scans) -> np.ndarray:
        return self.classifier_.predict_proba(concatenated(self.features, scans))


def concatenated(features: Sequence[Descriptor], scans: Scans) -> np.ndarray:
    """One float32 row per scan: each descriptor's values, flattened, in turn."""
    parts = [descriptor.transform(scans).reshape(len(scans), -1) for descriptor in features]
    return np.hstack(parts, dtype=np.float32)


# How each edition of the book departs from the defaults.
CGAN_EDITIONS: dict[str, dict[str, Any]] = {
    "demo": {"networks": ("mobilenet_v3_small",), "per_class": 12, "rounds": 3, "bins": 8}
    | {"gan_size": 28, "gan_width": 8, "gan_epochs": 2},
    "standard": {"exact": False},
    "paper": {"gan_size": 224, "gan_width": 46, "gan_epochs": 100, "bins": 256}
    | {"gan_learning_rate": 1e-4, "gan_beta_1": 0.9},
}


@Stage("cGAN and XGBoost", 1, Equalized)
@dataclass(eq=False, repr=False)
class CganXGBoost(PaperMethod):
    """XGBoost on deep, fractional Fourier and geometric features of real and synthetic images.

    The GAN learns from the scans given to `fit` and is not kept.

    Args:
        networks: the frozen networks, each of which gives its 1,000 outputs.
        per_class: how many synthetic images each class gets. With 0 no GAN is trained.
        gan_size, gan_width, gan_epochs, gan_learning_rate, gan_beta_1, gan_sees_images: see `Cgan`.
        rounds, bins: XGBoost's boosting rounds, and its histogram bins per feature.
        exact: False allows bfloat16 in the GAN and the frozen networks, as in `Pretrained`.

    Attributes:
        report_: the numbers of `features`, and of `given` and `added` images, and under `gan`
            the columns of the GAN's history.
        rounded_: the networks that may compute in bfloat16.
    """

    networks: Sequence[str] = ("vgg16", "resnet50", "mobilenet_v2")
    per_class: int = 1000
    gan_size: int = 112
    gan_width: int = 16
    gan_epochs: int = 12
    gan_learning_rate: float = 5e-4
    gan_beta_1: float = 0.5
    rounds: int = 100
    bins: int = 32
    seed: int = 0
    exact: bool = True
    gan_sees_images: bool = True

    def assemble(self) -> FeatureClassifier:
        """The method, for scans that are `Equalized` already."""
        from brainlib.pipelines.cgan import Cgan, GanOversampler  # predicting needs no Keras

        cgan = Cgan(
            self.gan_size,
            self.gan_width,
            self.gan_epochs,
            learning_rate=self.gan_learning_rate,
            beta_1=self.gan_beta_1,
            dtype=precision(self.exact),
            seed=self.seed,
            sees_images=self.gan_sees_images,
        )
        oversampler = GanOversampler(cgan, self.per_class) if self.per_class else None
        xgboost = XGBClassifier(
            n_estimators=self.rounds,
            learning_rate=0.3,
            gamma=0,
            max_depth=6,
            min_child_weight=1,
            max_delta_step=0,
            reg_lambda=1,
            reg_alpha=0,
            base_score=0.5,
            max_bin=self.bins,
            random_state=self.seed,
        )
        return FeatureClassifier(
            self._features([] if self.exact else [*self.networks]), xgboost, oversampler
        )

    def _fit(self, scans: Scans) -> None:
        prepared = Equalized().apply(scans)
        model = self.assemble().fit(prepared)
        gan: Any = model.oversampler
        history = gan.trained_on(prepared).history.to_dict("list") if gan else {}
        self.rounded_ = [] if self.exact else [*self.networks]
        self.xgboost_, self.report_ = model.classifier_, model.report_ | {"gan": history}

    def _predict_proba(self, scans: Scans) -> np.ndarray:
        rows = concatenated(self._features(self.rounded_), Equalized().apply(scans))
        return self.xgboost_.predict_proba(rows)

    def _features(self, rounded: list[str]) -> list[Descriptor]:
        deep = [Pretrained(name, "logits", exact=name not in rounded) for name in self.networks]
        return [*deep, FrftBlocks(), Geometry()]
