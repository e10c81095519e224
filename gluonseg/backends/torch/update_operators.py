"""MXNet's update operators in PyTorch. Their state has MXNet's meaning, so checkpoints suit both backends."""

from contextlib import nullcontext

import torch
from torch import Tensor


class UpdateOperators:
    """The ``F`` of an update rule. ``lr`` is a tensor, so that a CUDA graph can replay at any rate."""

    @staticmethod
    def open_arrays(*tensors: Tensor) -> nullcontext[tuple[Tensor, ...]]:
        return nullcontext(tensors)

    @staticmethod
    def sgd_mom_update(
        weight: Tensor,
        gradient: Tensor,
        velocity: Tensor,
        *,
        lr: Tensor,
        momentum: float,
        wd: float,
        out: Tensor,
    ) -> None:
        velocity.mul_(momentum).sub_(lr * gradient.add(weight, alpha=wd))
        torch.add(weight, velocity, out=out)

    @staticmethod
    def nag_mom_update(
        weight: Tensor, gradient: Tensor, velocity: Tensor, *, lr: Tensor, momentum: float, out: Tensor
    ) -> None:
        step = lr * gradient
        velocity.mul_(momentum).sub_(step)
        torch.add(weight - step, velocity, alpha=momentum, out=out)

    @staticmethod
    def rmsprop_update(
        weight: Tensor, gradient: Tensor, square: Tensor, *, lr: Tensor, gamma1: float, wd: float, out: Tensor
    ) -> None:
        gradient = gradient.add(weight, alpha=wd)
        square.mul_(gamma1).addcmul_(gradient, gradient, value=1 - gamma1)
        torch.addcdiv(weight, lr * gradient, (square + 1e-8).sqrt_(), value=-1, out=out)

    @staticmethod
    def adam_update(
        weight: Tensor,
        gradient: Tensor,
        mean: Tensor,
        square: Tensor,
        *,
        lr: Tensor,
        beta1: float,
        beta2: float,
        epsilon: Tensor,
        wd: float,
        out: Tensor,
    ) -> None:
        gradient = gradient.add(weight, alpha=wd) if wd else gradient
        mean.lerp_(gradient, 1 - beta1)
        square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        torch.addcdiv(weight, lr * mean, square.sqrt().add_(epsilon), value=-1, out=out)
