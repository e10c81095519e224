"""Layer constructors. Each takes its input channel count, so that no initialisation is deferred."""

from typing import Any

import mxnet as mx
from mxnet.gluon import Block, HybridBlock, nn


def sequence(*blocks: Block) -> nn.HybridSequential:
    sequential = nn.HybridSequential()
    sequential.add(*blocks)
    return sequential


def conv(
    in_channels: int, out_channels: int, kernel: int, stride: int = 1, dilation: int = 1, bias: bool = False
) -> nn.Conv2D:
    """A convolution padded so that an odd kernel outputs ``ceil(side / stride)`` pixels."""
    padding = dilation * (kernel // 2)
    return nn.Conv2D(out_channels, kernel, stride, padding, dilation, use_bias=bias, in_channels=in_channels)


def norm_relu(channels: int) -> nn.HybridSequential:
    return sequence(nn.BatchNorm(in_channels=channels), nn.Activation("relu"))


def conv_relu(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.HybridSequential:
    layer = nn.Conv2D(out_channels, kernel, stride, (kernel - 1) // 2, in_channels=in_channels)
    return sequence(layer, nn.Activation("relu"))


def conv_bn_relu(
    in_channels: int,
    out_channels: int,
    kernel: int = 3,
    stride: int = 1,
    dilation: int = 1,
    bias: bool = False,
) -> nn.HybridSequential:
    layer = conv(in_channels, out_channels, kernel, stride, dilation, bias)
    return sequence(layer, *norm_relu(out_channels))


def classifier(in_channels: int, nclass: int, kernel: int = 1) -> nn.Conv2D:
    """A head's last layer, initialised so that all classes are about equally likely."""
    initializer = mx.init.Normal(0.01)
    return nn.Conv2D(
        nclass, kernel, padding=kernel // 2, in_channels=in_channels, weight_initializer=initializer
    )


def dense(in_channels: int, out_channels: int) -> nn.Dense:
    """A linear layer on the last axis."""
    return nn.Dense(
        out_channels, flatten=False, in_units=in_channels, weight_initializer=mx.init.Normal(0.02)
    )


class BlockList(HybridBlock):
    """A container of numbered child blocks, with no forward pass of its own."""

    def __init__(self, *blocks: Block) -> None:
        super().__init__()
        for block in blocks:
            self.register_child(block)

    def __iter__(self) -> Any:
        return iter(self._children.values())

    def __repr__(self) -> str:
        return nn.HybridSequential.__repr__(self)
