"""The eccentricity and curvature of a region that is found from the image alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from skimage import measure, morphology

from brainlib.cache import Stage
from brainlib.features.base import Descriptor

MEASURES = ("eccentricity", "curvature")
THINNEST = 0.05  # of the image's side: thinner bright lines, such as the scalp, are no tumor


def bright_region(pixels: np.ndarray) -> np.ndarray:
    """A thick, bright blob deep in the head: a guess at a tumor that takes up contrast.

    Healthy heads get one too. It is empty if nothing thick is brighter than the head's median.
    """
    tissue = pixels > cv2.threshold(pixels, 0, 1, cv2.THRESH_OTSU)[0]
    if not tissue.any():
        return tissue
    head = np.zeros_like(pixels)
    cv2.fillConvexPoly(head, cv2.convexHull(cv2.findNonZero(tissue.astype(np.uint8))), 1)
    depth = cv2.distanceTransform(np.pad(head, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    disk = morphology.disk(int(THINNEST * len(pixels) / 2))
    excess = cv2.morphologyEx(pixels, cv2.MORPH_OPEN, disk) - np.median(pixels[head > 0])
    peak = np.unravel_index((excess * depth).argmax(), pixels.shape)
    if excess[peak] <= 0:
        return np.zeros_like(tissue)
    blobs = measure.label(excess > excess[peak] / 2)
    return blobs == blobs[peak]


def eccentricity(region: np.ndarray) -> float:
    """sqrt(1 - minor² / major²) of the ellipse with the region's moments: 0 for a disk."""
    return float(measure.regionprops(region.astype(np.uint8))[0].eccentricity)


def curvature(pixels: np.ndarray, region: np.ndarray) -> float:
    """The region's mean of arctan((|a1| + |a2|) / (1 + intensity)), for Hessian eigenvalues a."""
    intensity = pixels.astype(np.float32)
    down, across = np.gradient(intensity)
    hessian = np.array([np.gradient(down), np.gradient(across)])[:, :, region]
    bending = np.abs(np.linalg.eigvalsh(hessian.transpose(2, 0, 1))).sum(axis=1)
    return float(np.arctan(bending / (1 + intensity[region])).mean())


@Stage("geometry", 1, "scikit-image", "opencv-python-headless")
@dataclass(eq=False, repr=False)
class Geometry(Descriptor):
    """`measures` of the image's `bright_region`, or zeros if it has none."""

    size: int = 224
    measures: Sequence[str] = MEASURES

    def describe(self, pixels: np.ndarray) -> np.ndarray:
        return self.of_region(pixels, bright_region(pixels))

    def of_region(self, pixels: np.ndarray, region: np.ndarray) -> np.ndarray:
        """The measures of any region, such as a tumor's mask."""
        if not set(self.measures) <= set(MEASURES):
            raise ValueError(f"Choose measures from {MEASURES}, not {self.measures}.")
        if not region.any():
            return np.zeros(len(self.measures), np.float32)
        values = [
            eccentricity(region) if name == "eccentricity" else curvature(pixels, region)
            for name in self.measures
        ]
        return np.array(values, np.float32)
