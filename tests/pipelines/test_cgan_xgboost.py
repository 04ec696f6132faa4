import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import brainlib as bl
from brainlib.data import Augmentation
from brainlib.evaluation import LeakFree
from brainlib.features import Pixels
from brainlib.pipelines import (
    CGAN_EDITIONS,
    AugmentedCopies,
    Cgan,
    FeatureClassifier,
    GanOversampler,
    GramSVC,
    cgan,
)
from brainlib.pipelines.cgan import spread

LABELS = np.arange(64) % 2
DARK_AND_BRIGHT = (
    np.random.default_rng(0).integers(0, 60, (64, 8, 8)) + 180 * LABELS[:, None, None]
).astype(np.uint8)
TINY = Cgan(size=8, width=8, epochs=40, learning_rate=5e-3)


def test_a_gan_learns_its_classes_and_resumes_exactly(monkeypatch, tmp_path, interrupt_training):
    whole = TINY.train(DARK_AND_BRIGHT, LABELS)
    dark, bright = whole.draw(DARK_AND_BRIGHT, np.sort(LABELS)).reshape(2, -1).mean(axis=1)
    assert bright > dark + 100

    monkeypatch.setenv("BRAINLIB_CACHE", str(tmp_path / "another"))
    played = interrupt_training(38)
    with pytest.raises(KeyboardInterrupt):
        TINY.train(DARK_AND_BRIGHT, LABELS)
    resumed = TINY.train(DARK_AND_BRIGHT, LABELS)
    TINY.train(DARK_AND_BRIGHT, LABELS)
    assert played == [*range(39), 38, 39]
    assert resumed.history.equals(whole.history)
    for ours, theirs in zip(resumed.weights, whole.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("learner", ["generator", "discriminator"])
@pytest.mark.parametrize("sees_images", [False, True])
def test_each_loss_reaches_its_own_network_alone(learner, sees_images):
    game = cgan._Game(replace(TINY, sees_images=sees_images), 2)
    inputs = cgan._inputs(DARK_AND_BRIGHT[:4], LABELS[:4], 2, np.random.default_rng(0))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(game(inputs, training=True)[learner] ** 2)
    weights = {
        name: getattr(game, name).trainable_weights for name in ("generator", "discriminator")
    }
    for name, gradients in tape.gradient(loss, weights).items():
        assert {g is not None and bool(np.any(g)) for g in gradients} == {name == learner}


@pytest.mark.slow
def test_the_papers_gan_has_twenty_million_parameters_and_trains(phantoms):
    paper = bl.CganXGBoost(**CGAN_EDITIONS["paper"] | {"gan_epochs": 1}).assemble().oversampler.cgan
    assert 19e6 < sum(network.count_params() for network in paper.networks(4)) < 21e6
    some = phantoms[:72:2]
    trained = paper.train(Pixels(224).transform(some), np.searchsorted(some.classes, some.labels))
    assert np.isfinite(trained.history).all(axis=None)
    assert trained.draw(Pixels(224).transform(some[:4]), np.arange(4)).shape == (4, 224, 224)


def test_a_synthetic_image_stays_with_the_person_whose_slice_the_generator_saw(
    phantoms, monkeypatch
):
    monkeypatch.setattr(cgan, "_draw", lambda model, images, labels, seed: images)
    synthesis = GanOversampler(replace(TINY, epochs=1, sees_images=True), per_class=50)
    drawn = synthesis.extra(phantoms)
    sources = phantoms[pd.Index(phantoms.table["id"]).get_indexer(drawn.table["made_from"])]
    np.testing.assert_array_equal(synthesis.shrunk(drawn), synthesis.shrunk(sources))
    assert drawn.table[["label", "group"]].equals(sources.table[["label", "group"]])
    assert (
        drawn.table["made_from"]
        .value_counts()
        .groupby(sources.table.groupby("id")["label"].first())
        .agg(np.ptp)
        .max()
        <= 1
    )


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="power of two"):
        replace(TINY, size=100).networks(2)
    with pytest.raises(ValueError, match="one epoch"):
        replace(TINY, epochs=0).train(DARK_AND_BRIGHT, LABELS)
    with pytest.raises(ValueError, match="uint8 images"):
        TINY.train(DARK_AND_BRIGHT / 255, LABELS)


def test_spread_ignores_differences_between_classes():
    images = np.array([10, 16, 200, 206], np.uint8).reshape(4, 1, 1)
    assert spread(images, np.array([0, 0, 1, 1])) == pytest.approx(3)


def test_copies_add_as_many_to_each_class(phantoms):
    extra = AugmentedCopies(Augmentation(32, rotation=15), per_class=25).extra(phantoms)
    assert extra.summary()["images"].tolist() == [25] * 4
    assert not set(extra.table["id"]) & set(phantoms.table["id"])


def test_the_oversampler_sees_only_the_training_people(phantoms):
    seen = []

    class Spy:
        def extra(self, scans):
            seen.append(set(scans.groups))
            return scans[:3]

    result = bl.evaluate(
        FeatureClassifier([Pixels(8)], GaussianNB(), Spy()), phantoms, LeakFree(run=1)
    )
    assert seen == [set(phantoms.groups) - set(result.predictions["group"])]
    assert result.reports[0]["added"] == 3


def test_calibration_keeps_people_apart(phantoms):
    model = FeatureClassifier([Pixels(8)], make_pipeline(GramSVC())).fit(phantoms)
    for train, test in model.classifier_[0].cv:
        assert not set(phantoms.groups[train]) & set(phantoms.groups[test])


def test_the_method_takes_any_classes_and_keeps_no_gan(phantoms, tmp_path):
    scans = phantoms[np.isin(phantoms.labels, ["meningioma", "notumor"])]
    scans = scans.assign(label=np.where(scans.labels == "notumor", "well", "ill"))
    settings = {"networks": (), "gan_size": 8, "gan_width": 4, "gan_epochs": 1, "rounds": 5}
    model = bl.CganXGBoost(per_class=4, bins=16, **settings).fit(scans)
    assert model.score(scans) > 0.9
    assert [model.report_[name] for name in ("features", "added")] == [392 + 2, 2 * 4]
    assert len(model.report_["gan"]["variety"]) == 1
    assert b"keras" not in pickle.dumps(model)
    bl.save_model(model, tmp_path / "model.brainlib")
    loaded = bl.load_model(tmp_path / "model.brainlib")
    np.testing.assert_array_equal(loaded.predict_proba(scans), model.predict_proba(scans))
    assert bl.CganXGBoost(per_class=0, **settings).fit(scans).report_["added"] == 0
