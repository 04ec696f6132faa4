"""LHW-Net (Suryadevara, Mahamkali and Rafi 2026, doi 10.1371/journal.pone.0346821)."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from brainlib.data.augment import Augmentation
from brainlib.data.scans import Scans
from brainlib.features.hog import Hog
from brainlib.features.lbp import Lbp
from brainlib.features.wavelet import Wavelet
from brainlib.guards import check_kernel_fits
from brainlib.pipelines.base import ScanClassifier
from brainlib.pipelines.gram_svc import GramSVC
from brainlib.pipelines.product_fusion import ProductFusion


class LHWNet(ScanClassifier):
    """The paper's winner: the product of LBP-SVC, HOG-KNN and wavelet-SVC.

    Args:
        size: the side of the resized image.
        neighbors: k of the nearest-neighbor member.
        C: the penalty of the two linear SVCs.
        augment: balance the training classes with augmented copies.
    """

    def __init__(
        self,
        size: int = 128,
        neighbors: int = 3,
        C: float = 1.0,
        augment: bool = True,
        seed: int = 0,
    ) -> None:
        self.size = size
        self.neighbors = neighbors
        self.C = C
        self.augment = augment
        self.seed = seed

    def _fit(self, scans: Scans) -> None:
        # Before any image is described. Balancing fills every class up to the largest.
        check_kernel_fits(
            len(self.classes_) * scans.summary()["images"].max() if self.augment else len(scans),
            features=2 * self.size**2,
        )
        augmentation = Augmentation(
            self.size, flip_x=True, rotation=15, zoom=0.1, noise=10, seed=self.seed
        )
        self.fusion_ = ProductFusion(
            features={"LBP": Lbp(self.size), "HOG": Hog(self.size), "wavelet": Wavelet(self.size)},
            classifiers={"KNN": KNeighborsClassifier(self.neighbors), "SVC": GramSVC(C=self.C)},
            fuse={"LBP": "SVC", "HOG": "KNN", "wavelet": "SVC"},
            augmentation=augmentation if self.augment else None,
            seed=self.seed,
        ).fit(scans)

    def _predict_proba(self, scans: Scans) -> np.ndarray:
        return self.fusion_.predict_proba(scans)
