"""Frozen pretrained networks as descriptors."""

from collections.abc import Sequence

import numpy as np

from brainlib.features.base import Descriptor
from brainlib.features.compiled import frozen_network


class Pretrained(Descriptor):
    """What a frozen network makes of each image. `networks.load_network` explains the settings.

    `exact` computes in float32 even on a CPU that is twice as fast in bfloat16.
    """

    uses_workers = False

    def __init__(
        self, network: str, output: str = "pooled", size: int = 224, exact: bool = False
    ) -> None:
        self.network = network
        self.output = output
        self.size = size
        self.exact = exact

    def describe(self, pixels: np.ndarray) -> np.ndarray:
        return self.describe_batch([pixels])[0]

    def describe_batch(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return frozen_network(self.network, self.output, self.size, self.exact)(np.asarray(images))
