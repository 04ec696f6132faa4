"""The one loader of pretrained networks, as Keras models. Importing it imports Keras."""

import contextlib
import io

import keras
import numpy as np
from keras import layers
from keras_hub.models import Backbone, ImageClassifier, ViTBackbone, ViTImageClassifier

from brainlib.features.checkpoints import checkpoint_named
from brainlib.features.mobilenet_v2 import load_mobilenet_v2

OUTPUTS = ("map", "layers", "pooled", "logits", "probabilities")
TRAINED_SIZE = 224


def load_network(
    name: str, output: str = "pooled", size: int = 224, channels: int = 1, dtype: str | None = None
) -> keras.Model:
    """A fresh, trainable model from pixels in 0..255. It does its own preprocessing.

    Args:
        name: a key of `CHECKPOINTS`.
        output: "map" is the last feature map, or a transformer's tokens with the class token
            first. "pooled" is their mean. "logits" and "probabilities" are over ImageNet's classes.
            "layers" is DINOv2's tokens after its ninth block, each followed by the final token.
        size, channels: the input is (images, size, size, channels), gray or RGB.
        dtype: a Keras dtype policy, by default the global one. The output is always float32.
    """
    if output not in OUTPUTS:
        raise ValueError(f"Unknown output {output!r}. Choose from {', '.join(OUTPUTS)}.")
    checkpoint, with_head = checkpoint_named(name), output in ("logits", "probabilities")
    if with_head and not checkpoint.classifies:
        raise ValueError(f"{name} was trained without labels, so it has no {output}.")
    if output == "layers" and not name.startswith("dinov2"):
        raise ValueError(f"Only DINOv2 gives several layers, and {name} does not.")
    if checkpoint.patch and size % checkpoint.patch:
        raise ValueError(f"{name} takes a multiple of {checkpoint.patch} px, not {size} px.")
    if name == "vgg16" and with_head and size != TRAINED_SIZE:
        raise ValueError(f"The head of vgg16 takes {TRAINED_SIZE} px, not {size} px.")

    pixels = keras.Input((size, size, channels))
    rgb = layers.Concatenate(dtype="float32")([pixels] * 3) if channels == 1 else pixels
    mean, deviation = 255 * np.array([checkpoint.mean, checkpoint.deviation])
    x = layers.Normalization(mean=mean, variance=deviation**2, dtype="float32")(rgb)
    with contextlib.redirect_stdout(io.StringIO()):  # one converter prints every weight's name
        body = _body(name, size, with_head, dtype)
    if output == "layers":
        layered = [body.layernorm(body.pyramid_outputs["stage9"]), body.output]
        body = keras.Model(body.input, keras.ops.concatenate(layered, axis=-1))
    x = keras.ops.cast(body({"images": x} if name.startswith("dinov2") else x), "float32")
    if output == "pooled":
        x = keras.ops.mean(x, axis=1 if checkpoint.patch else (1, 2))
    if output == "probabilities":
        x = keras.ops.softmax(x)
    return keras.Model(pixels, x, name=name)


def _body(name: str, size: int, with_head: bool, dtype: str | None) -> keras.Model:
    folder = checkpoint_named(name).fetch()
    if name == "mobilenet_v2":
        return load_mobilenet_v2(folder / "model.safetensors", size, with_head, dtype)
    if name == "vit_base":
        vit = ImageClassifier.from_preset(str(folder), preprocessor=None, dtype=dtype)
        backbone = _resized_vit(vit.backbone, size)
        if not with_head:
            return backbone
        classifier = ViTImageClassifier(backbone, vit.num_classes)
        classifier.output_dense.set_weights(vit.output_dense.get_weights())
        return classifier
    if with_head:
        return ImageClassifier.from_preset(str(folder), preprocessor=None, dtype=dtype)
    return Backbone.from_preset(str(folder), image_shape=(size, size, 3), dtype=dtype)


def _resized_vit(trained: ViTBackbone, size: int) -> ViTBackbone:
    """The same weights, with the grid of position embeddings interpolated to fit `size`."""
    if size == TRAINED_SIZE:
        return trained
    config = trained.get_config() | {"image_shape": (size, size, 3), "dtype": trained.dtype_policy}
    resized = ViTBackbone.from_config(config)
    before, after = (side // trained.patch_size[0] for side in (TRAINED_SIZE, size))
    for variable, values in zip(resized.weights, trained.get_weights(), strict=True):
        if "position_embedding" in variable.path:
            grid = values[1:].astype("float32").reshape(before, before, -1)
            grid = keras.ops.image.resize(grid, (after, after), "bicubic")
            patches = keras.ops.convert_to_numpy(grid).reshape(after**2, -1)
            values = np.vstack([values[:1], patches])
        variable.assign(values)
    return resized
