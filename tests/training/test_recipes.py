import pytest

from gluonseg.training.recipes import resolve_config


def test_the_default_recipe_fine_tunes_larger_batches_on_a_gpu():
    cpu, gpu, many_gpus = (resolve_config({}, gpu_count) for gpu_count in (0, 1, 8))
    assert (cpu.freeze_backbone, cpu.batch_size, cpu.layer_decay) == (True, 4, 1)
    assert (gpu.freeze_backbone, gpu.batch_size, many_gpus.batch_size) == (
        False,
        16,
        32,
    ) and gpu.layer_decay < 1


def test_explicit_options_override_the_gpu_recipe():
    config = resolve_config({"freeze_backbone": True, "batch_size": 3}, gpu_count=1)
    assert (config.freeze_backbone, config.batch_size, config.lr) == (True, 3, resolve_config({}).lr)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (True, True)),
        ({"freeze_stages": 2}, (False, True)),
        ({"max_minutes": 1}, (True, True)),
        ({"max_minutes": 10}, (False, True)),
        ({"max_minutes": 10, "lr": 1e-3}, (True, True)),
        ({"max_minutes": 10, "freeze_backbone": True}, (True, True)),
        ({"backbone": "mobilenetv3_large_relu"}, (False, False)),
        ({"pretrained_base": False}, (False, False)),
    ],
)
def test_realtime_freezes_only_weights_and_statistics_that_fit_its_backbone(options, expected):
    config = resolve_config({"model": "realtime", **options})
    assert (config.freeze_backbone, config.freeze_bn) == expected


def test_a_long_cpu_run_of_the_default_model_stays_frozen_unless_a_fraction_is_given():
    assert resolve_config({"max_minutes": 60}).freeze_backbone
    assert resolve_config({"frozen_fraction": 0}).freeze_backbone
    assert not resolve_config({"frozen_fraction": 0.5}).freeze_backbone
