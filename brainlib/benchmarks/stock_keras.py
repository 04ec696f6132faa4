"""Baselines: a pretrained network through Keras's own `predict`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

BATCH = 32  # Keras's default


def keras_predict(
    name: str, output: str, size: int, folder: str, dtype: str = "float32", xla: bool = False
) -> Callable[[], np.ndarray]:
    """From pixels to features, once the network is loaded, traced and has seen one batch."""
    from brainlib.features.networks import load_network  # imports TensorFlow

    files = sorted(Path(folder).glob("*/*/*/*"))
    gray = (Image.open(file).convert("L") for file in files)
    resized = [image.resize((size, size), Image.Resampling.BILINEAR) for image in gray]
    images = np.array(resized, np.float32)[..., np.newaxis]
    model = load_network(name, output, size, dtype=dtype)
    if xla:
        model.compile(jit_compile=True)
    model.predict(images[:BATCH], verbose=0)
    return lambda: model.predict(images, verbose=0)
