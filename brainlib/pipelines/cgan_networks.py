"""The two networks of a class-conditional GAN, after DCGAN. Pixels run from -1 to 1."""

import keras
from keras import layers, ops

NOISE = 100


def stages(size: int) -> tuple[int, int]:
    """The side of the smallest feature map, and how often it is doubled to reach `size`."""
    side, doublings = size, 0
    while side > 7 and side % 2 == 0:
        side, doublings = side // 2, doublings + 1
    if side > 7 or not doublings:
        raise ValueError(f"A GAN's size is 4, 5, 6 or 7 times a power of two, not {size}.")
    return side, doublings


def generator(size: int, classes: int, width: int, dtype: str) -> keras.Model:
    """From noise and a one-hot class to an image. The last hidden map has `width` channels."""
    side, doublings = stages(size)
    noise, label = keras.Input((NOISE,)), keras.Input((classes,))
    channels = width * 2 ** (doublings - 1)
    x = ops.concatenate([noise, label], axis=1)
    x = layers.Dense(side * side * channels, use_bias=False, dtype=dtype)(x)
    x = layers.Reshape((side, side, channels), dtype=dtype)(x)
    for stage in range(1, doublings + 1):
        x = layers.BatchNormalization(momentum=0.9, dtype=dtype)(x)
        x = layers.ReLU(dtype=dtype)(x)
        filters = channels // 2**stage if stage < doublings else 1
        x = layers.Conv2DTranspose(filters, 4, 2, "same", use_bias=filters == 1, dtype=dtype)(x)
    image = layers.Activation("tanh", dtype="float32")(x)
    return keras.Model([noise, label], image, name="generator")


def discriminator(size: int, classes: int, width: int, dtype: str) -> keras.Model:
    """From an image and a one-hot class to the log-odds that the pair is real.

    The score is one that all classes share plus one of the given class, which is known as a
    projection discriminator.
    """
    image, label = keras.Input((size, size, 1)), keras.Input((classes,))
    x = image
    for stage in range(stages(size)[1]):
        x = layers.Conv2D(width * 2**stage, 4, 2, "same", dtype=dtype)(x)
        x = ops.maximum(x, 0.2 * x)  # a leaky ReLU, whose layer TensorFlow fails to optimize here
    x = layers.Flatten(dtype="float32")(x)
    # Seeing how far an image lies from its batch's mean exposes a generator that repeats itself.
    x = ops.concatenate([x, ops.abs(x - ops.mean(x, axis=0, keepdims=True))], axis=1)
    scores = layers.Dense(1 + classes, dtype="float32")(x)
    score = scores[:, :1] + ops.sum(scores[:, 1:] * label, axis=1, keepdims=True)
    return keras.Model([image, label], score, name="discriminator")
