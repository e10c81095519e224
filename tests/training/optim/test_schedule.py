import numpy as np

from gluonseg.training import TrainConfig
from gluonseg.training.optim.schedule import compute_learning_rate


def compute_rates(**options):
    config = TrainConfig(lr=0.1, epochs=4, **options)
    return np.array([compute_learning_rate(config, step, step / 40, 10) for step in range(40)])


def test_decay():
    progress = np.arange(40) / 40
    np.testing.assert_allclose(compute_rates(), 0.1 * (1 - progress) ** 0.9)
    np.testing.assert_allclose(compute_rates(schedule="cosine"), 0.1 * np.cos(progress * np.pi / 2) ** 2)


def test_warmup():
    rates = compute_rates(schedule="constant", warmup_epochs=0.5)
    np.testing.assert_allclose(rates[:7], [0.02, 0.04, 0.06, 0.08, 0.1, 0.1, 0.1])
    np.testing.assert_allclose(
        compute_rates(schedule="constant", optimizer="adam")[:5], [0.025, 0.05, 0.075, 0.1, 0.1]
    )
