import json

import numpy as np
import pytest

from gluonseg import train
from gluonseg.training.learner import Learner
from tests.training.support import AfterStep, assert_same_run, get_run


def test_the_frozen_stage_trains_only_the_heads_and_fine_tuning_starts_from_them(options, monkeypatch):
    snapshots, fit = [], Learner.fit

    def record_weights(self, *arguments):
        snapshots.append({name: p.data().asnumpy() for name, p in self._model.named_parameters().items()})
        fit(self, *arguments)

    monkeypatch.setattr(Learner, "fit", record_weights)
    model = train(**options, frozen_fraction=0.5, val=False).load().model
    initial, pretrained = snapshots
    for name, parameter in model.named_parameters().items():
        assert np.array_equal(initial[name], pretrained[name]) == name.startswith("backbone."), name
        assert not np.array_equal(pretrained[name], parameter.data().asnumpy()), name


def test_a_resumed_run_does_not_repeat_the_frozen_stage(options):
    options |= {"frozen_fraction": 0.5}
    reference = train(**options, checkname="reference")
    with pytest.raises(ZeroDivisionError):
        train(**options, callbacks=[AfterStep(3, lambda: 1 / 0)])
    assert_same_run(train(resume=get_run(options).checkpoint), reference)


def test_realtime_fine_tuning_does_not_pad_small_images_to_a_larger_crop(options):
    options |= {"model": "realtime", "backbone": "mobilenetv3_large_relu", "output_stride": None}
    run = train(**options | {"crop_size": None, "epochs": 1}, val=False)
    assert json.loads(run.config.read_text())["crop_size"] == 64
