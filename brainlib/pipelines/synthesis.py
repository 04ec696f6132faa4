"""Enlarging a training side with a conditional GAN's images."""

from dataclasses import dataclass

import numpy as np

from brainlib.cache import cached_call
from brainlib.data.scans import Scans
from brainlib.data.sources import resize
from brainlib.pipelines.cgan import Cgan, TrainedCgan


@dataclass(frozen=True)
class Synthesis:
    """`per_class` images of each class, from a GAN that has seen the given scans and no others."""

    cgan: Cgan
    per_class: int = 1000

    def shrunk(self, scans: Scans) -> np.ndarray:
        """The images as the GAN sees them."""
        return np.stack([resize(source.read(), self.cgan.size) for source in scans.sources])

    def trained_on(self, scans: Scans) -> TrainedCgan:
        return self.cgan.train(self.shrunk(scans), np.searchsorted(scans.classes, scans.labels))

    def extra(self, scans: Scans) -> Scans:
        """The synthetic scans, at the GAN's size. Each is a group of its own."""
        if self.per_class < 1:
            raise ValueError(f"Draw one image per class or more, not {self.per_class}.")
        # Nothing but pixels and labels may enter the key, or regrouping would draw them again.
        plain = Scans(scans.table[["label"]], scans.sources)
        labels = np.repeat(scans.classes, self.per_class)
        ids = [f"synthetic/{label}/{row % self.per_class}" for row, label in enumerate(labels)]
        images = cached_call(synthetic_images, self, plain)
        return Scans.from_arrays(images, labels, ids, ids=ids, name="synthetic")


def synthetic_images(synthesis: Synthesis, scans: Scans) -> np.ndarray:
    numbers = np.arange(len(scans.classes)).repeat(synthesis.per_class)
    return synthesis.trained_on(scans).draw(numbers, synthesis.cgan.seed)
