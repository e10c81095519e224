import pytest

from gluonseg.training.planning import clock
from gluonseg.training.planning.budget import Budget


def test_time_for_cached_features_is_not_reserved_again(monkeypatch):
    seconds = {"now": 0, "cached": 0}
    monkeypatch.setattr(clock.time, "monotonic", lambda: seconds["now"])
    subject = clock.Clock(Budget(minutes=10, start_time=0), get_cached_seconds=lambda: seconds["cached"])
    with subject.pause(is_validation=True):
        seconds |= {"now": 30, "cached": 26}
    assert subject.training_seconds_left == pytest.approx(600 - 30 - 4)
