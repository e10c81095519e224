"""Training on data in memory, with transforms and callbacks."""

import mxnet as mx
import numpy as np
import pytest

from gluonseg import UserError, train
from gluonseg.data import open_dataset
from gluonseg.training import Callback
from tests.training.support import compute_distance


class Recorder(Callback):
    def __init__(self):
        self.events = []

    def on_step_end(self, state):
        self.events.append(state.step)

    def on_validation_end(self, row):
        self.events.append(row)

    def on_train_end(self, state):
        self.events.append("end")


@pytest.fixture
def splits(scenes):
    dataset = open_dataset(scenes)
    return {name: [split[index] for index in range(len(split))] for name, split in dataset.splits.items()}


def test_every_form_of_the_same_data_trains_the_same_model(options, scenes, splits):
    options |= {"epochs": 1}
    reference, dataset = train(**options), open_dataset(scenes)
    del options["dataset"]
    in_memory = {"val_dataset": splits["val"], "classes": dataset.label_map.classes}
    runs = [
        train(dataset, **options, checkname="opened"),
        train(splits["train"], **in_memory, **options),
        train(mx.gluon.data.SimpleDataset(splits["train"]), **in_memory, **options, checkname="gluon"),
    ]
    for run in runs:
        assert compute_distance(run.best, reference.best) == 0
        assert run.history[-1]["val_miou"] == reference.history[-1]["val_miou"]


def test_callbacks_receive_each_step_and_row(options):
    recorder = Recorder()
    run = train(**options, callbacks=[recorder])
    assert recorder.events == [1, 2, run.history[0], 3, 4, run.history[1], "end"]


def test_a_callback_stops_the_run_with_a_validated_model(options):
    class Stopper(Callback):
        def on_step_end(self, state):
            self.should_stop = state.step == 3

    run = train(**options | {"epochs": 50}, callbacks=[Stopper()])
    assert [(row["step"], "val_miou" in row) for row in run.history] == [(2, True), (3, True)]


def test_an_albumentations_pipeline_trains(options):
    albumentations = pytest.importorskip("albumentations")
    options |= {"epochs": 1}
    flip = albumentations.Compose([albumentations.VerticalFlip(p=1), albumentations.Resize(48, 48)])
    plain = train(**options, augment=False, checkname="plain")
    assert compute_distance(train(**options, transform=flip).best, plain.best) > 1e-4
    with pytest.raises(UserError, match="Remove Normalize"):
        train(
            **options, transform=albumentations.Compose([albumentations.Normalize()]), checkname="normalized"
        )


def test_bands_and_their_statistics_are_stored_with_the_model(options):
    rng, mask = np.random.default_rng(0), np.tri(64, dtype=np.uint8)
    pairs = [(rng.normal(1000, 50, (64, 64, 5)).astype(np.float32) * np.arange(1, 6), mask) for _ in range(5)]
    segmenter = train(**options | {"dataset": pairs, "epochs": 1}, bands=(5, 1)).load()
    np.testing.assert_allclose(segmenter.model.spec.preprocessing.pixel_mean, [5000, 1000], rtol=0.01)
    assert segmenter.predict(pairs[0][0]).labels.shape == (64, 64)
