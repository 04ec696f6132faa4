"""A conditional GAN, hybrid features and XGBoost (doi 10.1007/s13755-022-00193-9)."""

from collections.abc import Sequence

import numpy as np
from xgboost import XGBClassifier

from brainlib.data.scans import Scans
from brainlib.features.base import Descriptor
from brainlib.features.equalized import Equalized
from brainlib.features.frft import FrftBlocks
from brainlib.features.geometry import Geometry
from brainlib.features.pretrained import Pretrained
from brainlib.pipelines.base import ScanClassifier
from brainlib.pipelines.enlarged import Enlarged, concatenated


class CganXGBoost(ScanClassifier):
    """XGBoost on deep, fractional Fourier and geometric features of real and synthetic images.

    The GAN learns from the scans given to `fit` and is not kept. The defaults are the standard
    edition's. The paper's are `gan_size=224, gan_width=52, gan_epochs=100, gan_learning_rate=1e-4,
    gan_beta_1=0.9, bins=256`.

    Args:
        networks: the frozen networks, each of which gives its 1,000 outputs.
        per_class: how many synthetic images each class gets. With 0 no GAN is trained.
        gan_size, gan_width, gan_epochs, gan_learning_rate, gan_beta_1: see `cgan.Cgan`.
        rounds, bins: XGBoost's boosting rounds, and its histogram bins per feature.

    Attributes:
        report_: the numbers of `features`, and of `given` and `added` images, and under `gan`
            the columns of the GAN's history.
    """

    def __init__(
        self,
        networks: Sequence[str] = ("vgg16", "resnet50", "mobilenet_v2"),
        per_class: int = 1000,
        gan_size: int = 64,
        gan_width: int = 16,
        gan_epochs: int = 40,
        gan_learning_rate: float = 5e-4,
        gan_beta_1: float = 0.5,
        rounds: int = 100,
        bins: int = 32,
        seed: int = 0,
    ) -> None:
        self.networks = networks
        self.per_class = per_class
        self.gan_size = gan_size
        self.gan_width = gan_width
        self.gan_epochs = gan_epochs
        self.gan_learning_rate = gan_learning_rate
        self.gan_beta_1 = gan_beta_1
        self.rounds = rounds
        self.bins = bins
        self.seed = seed

    def _fit(self, scans: Scans) -> None:
        # These import Keras, which predicting does without.
        from brainlib.pipelines.cgan import Cgan
        from brainlib.pipelines.synthesis import Synthesis
        from brainlib.pipelines.training import fastest_dtype

        cgan = Cgan(
            self.gan_size,
            self.gan_width,
            self.gan_epochs,
            learning_rate=self.gan_learning_rate,
            beta_1=self.gan_beta_1,
            dtype=fastest_dtype(),
            seed=self.seed,
        )
        synthesis = Synthesis(cgan, self.per_class) if self.per_class else None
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
        prepared = Equalized().apply(scans)
        model = Enlarged(self._features(), xgboost, synthesis).fit(prepared)
        history = synthesis.trained_on(prepared).history.to_dict("list") if synthesis else {}
        self.xgboost_, self.report_ = model.classifier_, model.report_ | {"gan": history}

    def _predict_proba(self, scans: Scans) -> np.ndarray:
        return self.xgboost_.predict_proba(concatenated(self._features(), Equalized().apply(scans)))

    def _features(self) -> list[Descriptor]:
        deep = [Pretrained(name, "logits") for name in self.networks]
        return [*deep, FrftBlocks(), Geometry()]
