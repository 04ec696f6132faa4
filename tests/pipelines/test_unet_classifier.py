import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

import brainlib as bl
from brainlib.data import Augmentation
from brainlib.evaluation import LeakFree
from brainlib.features import CHECKPOINTS, Pixels
from brainlib.pipelines import NetworkClassifier, Training, head_on_maps, pretrained_unet
from brainlib.pipelines.unet import DECODED, build_unet

PIXELS = np.random.default_rng(0).uniform(0, 255, (4, 20, 20, 1)).astype(np.float32)


@pytest.fixture(scope="module")
def small():
    keras.utils.set_random_seed(0)
    return build_unet((20, 20), 3, widths=(4, 8, 16, 32))


def test_gradients_reach_every_layer_of_the_decoder_and_the_encoder(small):
    with tf.GradientTape() as tape:
        loss = keras.losses.sparse_categorical_crossentropy(np.arange(4) % 3, small(PIXELS))
    kernels = {layer.name: layer.kernel for layer in small.layers if hasattr(layer, "kernel")}
    gradients = tape.gradient(loss, kernels)
    assert sum(name.startswith("decoder") for name in kernels) == 9
    assert [name for name, gradient in gradients.items() if not np.any(gradient)] == []


def test_the_head_reads_nothing_but_the_decoders_output(small):
    decoded = small.get_layer(DECODED).output
    body, head = keras.Model(small.input, decoded), keras.Model(decoded, small.output)
    np.testing.assert_allclose(head(body(PIXELS)), small(PIXELS), atol=1e-6)


def test_each_skip_joins_the_encoder_and_the_decoder_of_one_level(small):
    for level in range(3):
        up, across = small.get_layer(f"skip{level}").input
        assert up is small.get_layer(f"decoder{level}_up").output
        assert across is small.get_layer(f"encoder{level}_b").output


@pytest.mark.parametrize(
    ("size", "stride", "side"), [(220, 1, 220), (220, 2, 110), (112, 2, 56), (33, 2, 17)]
)
def test_the_decoder_restores_the_top_levels_size(size, stride, side):
    model = build_unet((size, size), 2, stride=stride)
    assert model.get_layer(DECODED).output.shape[1:3] == (side, side)


def test_training_and_validation_people_are_apart_and_neither_is_tested(phantoms, monkeypatch):
    asked, transform = [], Pixels.transform
    monkeypatch.setattr(Pixels, "transform", lambda self, X: asked.append(X) or transform(self, X))
    given, run = [], Training.run
    monkeypatch.setattr(Training, "run", lambda *args: given.extend(args[2:]) or run(*args))
    model = bl.UNetClassifier(size=16, widths=(2, 4), epochs=1, encoder=None).assemble()
    model.set_params(validate=True)
    result = bl.evaluate(model, phantoms, LeakFree(run=1))

    validation, train, test = asked
    for scans, (inputs, _) in zip((train, validation), given, strict=True):
        np.testing.assert_array_equal(inputs, transform(Pixels(16), scans))
    assert set(test.groups) == set(result.predictions["group"])
    people = [set(side.groups) for side in asked]
    assert sum(map(len, people)) == len(set.union(*people)) == len(set(phantoms.groups))
    real = train.table["id"] == train.origins
    assert set(train.origins) == set(train.table["id"][real])
    largest = train.table["label"][real].value_counts().max()
    assert train.summary()["images"].tolist() == [round(largest * 3000 / 2079)] * 4
    assert validation.table["id"].tolist() == validation.origins.tolist()


def test_it_learns_three_classes_and_survives_pickling():
    rng = np.random.default_rng(0)
    images = rng.integers(60, size=(90, 16, 16), dtype=np.uint8)
    labels = np.resize(["none", "top", "bottom"], 90)
    images[labels == "top", 2:6] = images[labels == "bottom", 10:14] = 220
    scans = bl.Scans.from_arrays(images, labels, groups=np.arange(90))
    model = bl.UNetClassifier(size=16, widths=(8, 16), epochs=30, augment=False, encoder=None)
    model.fit(scans[:75])
    assert model.score(scans[75:]) == 1
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(restored.predict_proba(scans), model.predict_proba(scans))


def test_the_pretrained_unet_starts_from_the_released_weights_and_trains_them_all():
    model = pretrained_unet((20, 20), 3)
    released = load_file(CHECKPOINTS["resnet18"].fetch() / "model.safetensors")["conv1.weight"]
    first = model.get_layer("encoder").trainable_weights[0]
    np.testing.assert_array_equal(first, released.transpose(2, 3, 1, 0))
    with tf.GradientTape() as tape:
        answers = model(PIXELS, training=True)
        loss = keras.losses.sparse_categorical_crossentropy(np.arange(4) % 3, answers)
    kernels = [weight for weight in model.weights if weight.name == "kernel"]
    assert all(np.any(gradient) for gradient in tape.gradient(loss, kernels))


def test_the_head_alone_trains_on_maps(phantoms):
    class Maps(Pixels):
        def describe(self, pixels):
            return np.dstack([pixels, pixels]) / 255

    model = NetworkClassifier(Maps(7), head_on_maps, Training(2), Augmentation(32), growth=2)
    probabilities = model.fit(phantoms).predict_proba(phantoms)
    assert probabilities.shape == (len(phantoms), 4)
    assert model.report_["history"]["loss"].is_monotonic_decreasing
