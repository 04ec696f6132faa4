"""Denoising in a fractional Fourier domain, by which the cGAN paper chooses its order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlib.features.frft import frft2
from brainlib.progress import progress


def denoising_errors(
    images: np.ndarray, orders: Sequence[float], noise: float, seed: int = 0
) -> pd.DataFrame:
    """The mean squared error of each image (rows) after denoising at each order (columns).

    White Gaussian noise of deviation `noise` is added. A Wiener filter then multiplies each
    coefficient by power / (power + noise²), with the mean power of the *other* clean images.
    """
    if len(images) < 2 or noise <= 0:
        raise ValueError(f"This takes two images and some noise, not {len(images)} and {noise}.")
    noisy = images + np.random.default_rng(seed).normal(0, noise, images.shape)
    errors = {}
    for order in progress(orders, "Denoising"):
        power = np.abs(frft2(images, order)) ** 2
        of_others = (power.sum(axis=0) - power) / (len(images) - 1)
        restored = frft2(frft2(noisy, order) * of_others / (of_others + noise**2), -order).real
        errors[order] = ((restored - images) ** 2).mean(axis=(1, 2))
    return pd.DataFrame(errors)
