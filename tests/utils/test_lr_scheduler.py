import pytest

from gluonseg import UserError, utils
from tests.oracles import import_gluoncv

STEPS = range(40)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "poly", "base_lr": 0.01, "nepochs": 5, "iters_per_epoch": 6, "power": 0.9},
        {"mode": "poly", "niters": 20, "offset": 7, "target_lr": 0.02},
        {"mode": "cosine", "niters": 25, "target_lr": 0.01},
        {"mode": "linear", "base_lr": 0, "target_lr": 0.3, "niters": 9},
        {"mode": "constant", "base_lr": 0.3},
        {"mode": "step", "niters": 30, "step_iter": [4, 11], "step_factor": 0.5},
        {"mode": "step", "nepochs": 6, "iters_per_epoch": 5, "step_epoch": [2, 4]},
    ],
    ids=str,
)
def test_each_mode_matches_gluoncv(options):
    actual, expected = (module.LRScheduler(**options) for module in (utils, import_gluoncv().utils))
    assert list(map(actual, STEPS)) == pytest.approx(list(map(expected, STEPS)))


@pytest.mark.parametrize("warmup_epochs", [0, 2])
def test_warmup_then_decay_matches_gluoncv(warmup_epochs):
    def compute_rates(module):
        warmup = module.LRScheduler("linear", 0, 0.1, nepochs=warmup_epochs, iters_per_epoch=5)
        decay = module.LRScheduler("poly", 0.1, nepochs=4, iters_per_epoch=5, power=0.9)
        return list(map(module.LRSequential([warmup, decay]), STEPS))

    assert compute_rates(utils) == pytest.approx(compute_rates(import_gluoncv().utils))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mode": "ploy"}, "poly"), ({"mode": "step"}, "step_iter"), ({"mode": "poly", "nepochs": 3}, "niters")],
)
def test_an_incomplete_schedule_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        utils.LRScheduler(**options)(1)


def test_poly_scheduler_uses_the_trainers_step_until_update_is_called():
    scheduler = utils.PolyLRScheduler(0.1, niters=5, nepochs=2, power=1)
    assert scheduler(6) == pytest.approx(0.05)
    scheduler.update(3, 1)
    assert scheduler(6) == scheduler.learning_rate == pytest.approx(0.02)
