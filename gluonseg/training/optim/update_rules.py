"""The optimisers, as implementations of :class:`gluonseg.backends.base.UpdateRule`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gluonseg.training.optim.muon import orthogonalize

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class SGD:
    weight_decay: float
    momentum: float

    state_names: ClassVar[tuple[str, ...]] = ("mean",)
    is_elementwise: ClassVar[bool] = True

    def update(
        self, F: Any, weight: Any, gradient: Any, state: Sequence[Any], learning_rate: Any, step: Any
    ) -> None:
        F.sgd_mom_update(
            weight,
            gradient,
            *state,
            lr=learning_rate,
            momentum=self.momentum,
            wd=self.weight_decay,
            out=weight,
        )


class Nesterov(SGD):
    def update(
        self, F: Any, weight: Any, gradient: Any, state: Sequence[Any], learning_rate: Any, step: Any
    ) -> None:
        # The operator's own weight decay reads the weight after overwriting it.
        gradient = gradient + self.weight_decay * weight
        F.nag_mom_update(weight, gradient, *state, lr=learning_rate, momentum=self.momentum, out=weight)


class RMSProp(SGD):
    def update(
        self, F: Any, weight: Any, gradient: Any, state: Sequence[Any], learning_rate: Any, step: Any
    ) -> None:
        F.rmsprop_update(
            weight, gradient, *state, lr=learning_rate, gamma1=0.9, wd=self.weight_decay, out=weight
        )


class Muon(SGD):
    is_elementwise = False

    def update(
        self, F: Any, weight: Any, gradient: Any, state: Sequence[Any], learning_rate: Any, step: Any
    ) -> None:
        with F.open_arrays(weight, gradient, *state) as (weight, gradient, velocity):
            velocity *= self.momentum
            velocity += gradient
            direction = orthogonalize(gradient + self.momentum * velocity)
            weight -= learning_rate * (direction + self.weight_decay * weight)


@dataclass(frozen=True)
class Adam:
    """Adam with an L2 penalty of ``weight_decay``, or AdamW with ``decoupled_decay``."""

    weight_decay: float = 0.0
    decoupled_decay: float = 0.0

    state_names: ClassVar[tuple[str, ...]] = ("mean", "square")
    is_elementwise: ClassVar[bool] = True

    def update(
        self, F: Any, weight: Any, gradient: Any, state: Sequence[Any], learning_rate: Any, step: Any
    ) -> None:
        if self.decoupled_decay:
            weight *= 1 - learning_rate * self.decoupled_decay
        correction = (1 - _BETA2**step) ** 0.5
        F.adam_update(
            weight,
            gradient,
            *state,
            lr=learning_rate * correction / (1 - _BETA1**step),
            beta1=_BETA1,
            beta2=_BETA2,
            epsilon=_EPSILON * correction,
            wd=self.weight_decay,
            out=weight,
        )
