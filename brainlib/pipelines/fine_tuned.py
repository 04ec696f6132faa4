"""DINOv2 with its last blocks open to training."""

from collections.abc import Sequence

import keras

from brainlib.features.networks import load_network


def fine_tuned_dinov2(shape: Sequence[int], classes: int, blocks: int) -> keras.Model:
    """A softmax on DINOv2-small's class token and mean token. The last `blocks` blocks train."""
    network = load_network("dinov2_small", "map", shape[0])
    body = next(layer for layer in network.layers if hasattr(layer, "encoder"))
    for frozen in [body.embeddings, *body.encoder.layers[: body.num_layers - blocks]]:
        frozen.trainable = False
    tokens = network.output
    pooled = keras.ops.concatenate([tokens[:, 0], keras.ops.mean(tokens, axis=1)], axis=-1)
    head = keras.layers.Dense(classes, "softmax", kernel_initializer="zeros", dtype="float32")
    return keras.Model(network.input, head(pooled), name="dinov2")
