"""Training a class-conditional GAN: seeded, cached, and resumable by the epoch."""

import math
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
from keras import ops

from brainlib import cache
from brainlib.identity import key_of
from brainlib.pipelines.cgan_networks import NOISE, discriminator, generator
from brainlib.progress import progress

AVERAGED_SHARE = 0.05  # the generator's weights are averaged over about this share of the steps
SETTLING_BATCHES = 40
DRAWN_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class TrainedCgan:
    """A generator's weights, and how its training went.

    Attributes:
        history: per epoch, the `discriminator` and `generator` losses, and `variety`: the
            `spread` of the generator's images as a share of that of the real ones.
    """

    cgan: "Cgan"
    classes: int
    weights: list[np.ndarray]
    history: pd.DataFrame

    def draw(self, labels: np.ndarray, seed: int = 0) -> np.ndarray:
        """One uint8 image for each class number."""
        model = generator(self.cgan.size, self.classes, self.cgan.width, "float32")
        model.set_weights(self.weights)
        return _draw(model, labels, seed)


@dataclass(frozen=True)
class Cgan:
    """Adam on the cross-entropy game, with one step of each network in turn.

    Attributes:
        size: the side of the images.
        width: the channels of both networks at the highest resolution, doubled at each lower one.
        dtype: the Keras dtype policy while training. See `training.fastest_dtype`.
    """

    size: int
    width: int
    epochs: int
    batch_size: int = 16
    learning_rate: float = 5e-4
    beta_1: float = 0.5
    dtype: str = "float32"
    seed: int = 0

    def networks(self, classes: int) -> tuple[keras.Model, keras.Model]:
        """A fresh generator and discriminator."""
        shape = self.size, classes, self.width, self.dtype
        return generator(*shape), discriminator(*shape)

    def train(self, images: np.ndarray, labels: np.ndarray) -> TrainedCgan:
        """From uint8 images, shaped (images, size, size), and class numbers from 0."""
        if self.epochs < 1:
            raise ValueError(f"Training takes one epoch or more, not {self.epochs}.")
        if images.dtype != np.uint8 or images.shape != (len(labels), self.size, self.size):
            raise ValueError(
                f"The GAN takes {len(labels)} uint8 images of {self.size} px, one per label, not "
                f"{images.dtype} shaped {images.shape}."
            )
        classes, key = int(labels.max()) + 1, key_of((self, images, labels))
        saved = (cache.load(f"cgan/{key}") if key else None) or {"history": []}
        history = saved["history"]
        if "weights" not in saved:
            game = _Game(self, classes, math.ceil(len(images) / self.batch_size))
            for variable, values in zip(game.state, saved.get("state", []), strict=bool(history)):
                variable.assign(values)
            for epoch in progress(range(len(history), self.epochs), "Training the GAN"):
                history.append(game.epoch(images, labels, epoch))
                if key:
                    snapshot = [variable.numpy() for variable in game.state]
                    cache.store(f"cgan/{key}", {"history": history, "state": snapshot})
            saved = {"history": history, "weights": game.averaged_weights(labels)}
            if key:
                cache.store(f"cgan/{key}", saved)
        table = pd.DataFrame(history, pd.RangeIndex(1, self.epochs + 1, name="epoch"))
        return TrainedCgan(self, classes, saved["weights"], table)


def spread(images: np.ndarray, labels: np.ndarray) -> float:
    """How far images lie from their class's mean image: the root mean square, in gray levels."""
    members = [images[labels == label].astype(np.float32) for label in np.unique(labels)]
    return float(np.sqrt(np.mean([group.var(axis=0).mean() for group in members])))


class _Game:
    """The discriminator stacked on the generator, once for each of them to learn through."""

    def __init__(self, cgan: Cgan, classes: int, steps_per_epoch: int) -> None:
        keras.utils.set_random_seed(cgan.seed)
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            tf.config.experimental.enable_op_determinism()
        self.cgan, self.steps, self.one_hot = cgan, steps_per_epoch, np.eye(classes, dtype="f")
        self.generator, self.discriminator = cgan.networks(classes)
        noise, label = keras.Input((NOISE,)), keras.Input((classes,))
        real, fake = keras.Input((cgan.size, cgan.size, 1)), self.generator([noise, label])
        # Real and synthetic images pass separately, so that each batch's statistics are its own.
        scores = [self.discriminator([images, label]) for images in (real, fake)]
        self.judging = keras.Model([real, noise, label], ops.concatenate(scores))
        self.fooling = keras.Model([noise, label], scores[1])

        self.learned = {
            self.judging: self.discriminator.trainable_variables,
            self.fooling: self.generator.trainable_variables,
        }
        self.state = [*self.generator.variables, *self.discriminator.variables]
        memory = 1 - 1 / max(AVERAGED_SHARE * cgan.epochs * steps_per_epoch, 1)
        for stack, variables in self.learned.items():
            adam = keras.optimizers.Adam(
                cgan.learning_rate, cgan.beta_1, use_ema=stack is self.fooling, ema_momentum=memory
            )
            loss = keras.losses.BinaryCrossentropy(from_logits=True)
            stack.compile(adam, loss, auto_scale_loss=False)
            adam.build(variables)
            self.state += adam.variables

    def epoch(self, images: np.ndarray, labels: np.ndarray, epoch: int) -> dict[str, float]:
        rng, batch_size = np.random.default_rng([self.cgan.seed, epoch]), self.cgan.batch_size
        is_real = np.repeat(np.float32([[1], [0]]), batch_size, axis=0)  # type: ignore[arg-type]
        losses = []
        # The last batch is filled up from the first, so that one compiled step serves them all.
        batches = np.resize(rng.permutation(len(images)), (self.steps, batch_size))
        for rows in progress(batches, f"Epoch {epoch + 1}"):
            real = images[rows, ..., np.newaxis].astype(np.float32) / 127.5 - 1
            noise = rng.standard_normal((2, batch_size, NOISE), np.float32)
            label = self.one_hot[labels[rows]]
            judging = self._step(self.judging, [real, noise[0], label], is_real)
            fooling = self._step(self.fooling, [noise[1], label], is_real[:batch_size])
            losses.append((judging, fooling))
        judging, fooling = np.mean(losses, axis=0).tolist()
        if not math.isfinite(judging + fooling):
            raise FloatingPointError(f"The losses of the GAN diverged in epoch {epoch + 1}.")
        rows = rng.permutation(len(images))[: 2 * DRAWN_AT_ONCE]
        drawn = _draw(self.generator, labels[rows], self.cgan.seed)
        real_spread = spread(images[rows], labels[rows])
        variety = spread(drawn, labels[rows]) / real_spread if real_spread else math.nan
        return {"discriminator": judging, "generator": fooling, "variety": variety}

    def averaged_weights(self, labels: np.ndarray) -> list[np.ndarray]:
        """The generator's recent mean, with batch normalization settled to match it."""
        self.fooling.optimizer.finalize_variable_values(self.learned[self.fooling])
        rng = np.random.default_rng(self.cgan.seed)
        for _ in range(SETTLING_BATCHES):
            noise = rng.standard_normal((self.cgan.batch_size, NOISE), np.float32)
            self.generator([noise, self.one_hot[rng.choice(labels, len(noise))]], training=True)
        return self.generator.get_weights()

    def _step(self, stack: keras.Model, inputs: list[np.ndarray], targets: np.ndarray) -> float:
        # Freezing a whole network instead would also switch its batch normalization to inference.
        for owner, variables in self.learned.items():
            for variable in variables:
                variable.trainable = owner is stack
        return float(stack.train_on_batch(inputs, targets))


def _draw(model: keras.Model, labels: np.ndarray, seed: int) -> np.ndarray:
    noise = np.random.default_rng(seed).standard_normal((len(labels), NOISE), np.float32)
    one_hot = np.eye(model.inputs[1].shape[1], dtype=np.float32)[labels]
    parts = [slice(start, start + DRAWN_AT_ONCE) for start in range(0, len(labels), DRAWN_AT_ONCE)]
    images = np.concatenate([model.predict_on_batch([noise[p], one_hot[p]]) for p in parts])
    return np.rint(127.5 * (images[..., 0] + 1)).astype(np.uint8)
