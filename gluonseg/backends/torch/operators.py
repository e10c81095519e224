"""MXNet's operators in PyTorch. Each takes its input tensors, then the node's attributes as keywords."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

type Ints = tuple[int, ...]

# These select MXNet's kernels or repeat what the inputs' shapes say.
IGNORED_ATTRIBUTES = frozenset(
    {"cudnn_off", "cudnn_tune", "workspace", "num_args", "is_int", "ctx", "no_bias"}
)


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Ints,
    num_filter: int,
    stride: Ints = (),
    pad: Ints = (),
    dilate: Ints = (),
    num_group: int = 1,
    layout: str = "NCHW",
) -> Tensor:
    return functional.conv2d(
        _to_channels_last(x), weight, bias, stride or 1, pad or 0, dilate or 1, num_group
    )


def _convolve_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Ints,
    num_filter: int,
    stride: Ints = (),
    pad: Ints = (),
    dilate: Ints = (),
    adj: Ints = (),
    num_group: int = 1,
    layout: str = "NCHW",
) -> Tensor:
    x = _to_channels_last(x)
    return functional.conv_transpose2d(
        x, weight, bias, stride or 1, pad or 0, adj or 0, num_group, dilate or 1
    )


def _to_channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _apply_dense(x: Tensor, *parameters: Tensor, num_hidden: int, flatten: bool = True) -> Tensor:
    return functional.linear(x.flatten(1) if flatten else x, *parameters)


def _apply_attention(query: Tensor, key: Tensor, value: Tensor, *, head_count: int, scale: float) -> Tensor:
    query, key, value = (x.unflatten(2, (head_count, -1)).transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value, scale=scale).transpose(1, 2).flatten(2)


def _normalize_with_running_statistics(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, *, eps: float
) -> Tensor:
    return functional.batch_norm(x, mean, variance, gamma, beta, eps=eps)


def _normalize_batch(x: Tensor, gamma: Tensor, beta: Tensor, *, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, and the mean and the biased variance that MXNet's running statistics follow."""
    output, mean, inverse_std = torch.native_batch_norm(x, gamma, beta, None, None, True, 0.0, eps)
    return output, mean.detach(), (inverse_std.detach() ** -2 - eps).relu()


def _normalize_global_batch(x: Tensor, gamma: Tensor, beta: Tensor, *, eps: float) -> tuple[Tensor, ...]:
    """SyncBN: :func:`_normalize_batch` over the samples of every rank."""
    axes, shape = [0, *range(2, x.ndim)], [-1, *[1] * (x.ndim - 2)]
    variance, mean = (moment.double() for moment in torch.var_mean(x.float(), axes, correction=0))
    moments = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // x.shape[1])
    count, total, total_of_squares = _AllReduce.apply(moments)
    mean, variance = (total / count).float(), (total_of_squares / count - (total / count) ** 2).float()
    output = (x - mean.view(shape)) * (gamma * (variance + eps).rsqrt()).view(shape) + beta.view(shape)
    return output.to(x.dtype), mean.detach(), variance.detach()


class _AllReduce(torch.autograd.Function):
    """The sum over all ranks, which is its own adjoint."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        torch.distributed.all_reduce(total := tensor.clone(memory_format=torch.contiguous_format))
        return total

    backward = forward  # type: ignore[assignment]


def _normalize_layer(x: Tensor, gamma: Tensor, beta: Tensor, *, axis: int = -1, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x.movedim(axis, -1), gamma.shape, gamma, beta, eps).movedim(-1, axis)


def _activate(x: Tensor, *, act_type: str = "leaky", slope: float = 0.25) -> Tensor:
    if act_type == "leaky":
        return functional.leaky_relu(x, slope)
    return _ACTIVATIONS[act_type](x)


def _drop_out(x: Tensor, *, p: float = 0.5, axes: Ints = ()) -> Tensor:
    if not axes:
        return functional.dropout(x, p)
    return x * functional.dropout(
        x.new_ones([1 if axis in axes else x.shape[axis] for axis in range(x.ndim)]), p
    )


def _pool(
    x: Tensor,
    *,
    kernel: Ints = (),
    stride: Ints = (),
    pad: Ints = (),
    pool_type: str = "max",
    global_pool: bool = False,
    pooling_convention: str = "valid",
    count_include_pad: bool = True,
    layout: str = "NCHW",
) -> Tensor:
    if global_pool:
        return x.amax((2, 3), keepdim=True) if pool_type == "max" else x.mean((2, 3), keepdim=True)
    window: Any = {"stride": stride or 1, "padding": pad or 0, "ceil_mode": pooling_convention == "full"}
    if pool_type == "max":
        return functional.max_pool2d(x, kernel, **window)
    return functional.avg_pool2d(x, kernel, count_include_pad=count_include_pad, **window)


def _resize_bilinear(
    x: Tensor,
    like: Tensor | None = None,
    *,
    height: int = 1,
    width: int = 1,
    mode: str = "size",
    align_corners: bool = True,
) -> Tensor:
    size = (height, width) if like is None else like.shape[2:]
    if x.shape[2:] == size:
        return x
    return functional.interpolate(x, size, mode="bilinear", align_corners=bool(align_corners))


def _upsample(x: Tensor, *, scale: int, sample_type: str) -> Tensor:
    return functional.interpolate(x, scale_factor=scale, mode=sample_type)


def _pad(x: Tensor, *, mode: str, pad_width: Ints, constant_value: float = 0) -> Tensor:
    padding = (*pad_width[6:8], *pad_width[4:6])
    return functional.pad(x, padding, {"edge": "replicate"}.get(mode, mode), constant_value or None)


def _reshape(x: Tensor, *, shape: Ints) -> Tensor:
    """Apply MXNet's codes: 0 copies a length, -2 copies the rest, -3 merges two and -4 splits one."""
    lengths: list[int] = []
    axis = index = 0
    while index < len(shape):
        code = shape[index]
        if code == -2:
            lengths += x.shape[axis:]
            axis = x.ndim - 1
        elif code == -3:
            lengths.append(x.shape[axis] * x.shape[axis + 1])
            axis += 1
        elif code == -4:
            first, second = shape[index + 1 : index + 3]
            lengths += [x.shape[axis] // second, second] if first == -1 else [first, x.shape[axis] // first]
            index += 2
        else:
            lengths.append(code or x.shape[axis])
        axis, index = axis + 1, index + 1
    return x.reshape(lengths)


def _reshape_like(
    x: Tensor,
    like: Tensor,
    *,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Tensor:
    trailing = () if lhs_end is None else x.shape[lhs_end:]
    return x.reshape(*x.shape[:lhs_begin], *like.shape[rhs_begin:rhs_end], *trailing)


def _broadcast_like(x: Tensor, like: Tensor, *, lhs_axes: Ints, rhs_axes: Ints) -> Tensor:
    lengths = list(x.shape)
    for axis, like_axis in zip(lhs_axes, rhs_axes, strict=True):
        lengths[axis] = like.shape[like_axis]
    return x.expand(lengths)


def _slice_like(x: Tensor, like: Tensor, *, axes: Ints) -> Tensor:
    for axis in axes:
        x = x.narrow(axis, 0, like.shape[axis])
    return x


def _slice_axis(x: Tensor, *, axis: int, begin: int, end: int | None = None) -> Tensor:
    return x[(*[slice(None)] * (axis % x.ndim), slice(begin, end))]


def _slice(x: Tensor, *, begin: Ints, end: Ints, step: Ints) -> Tensor:
    return x[tuple(slice(*bounds) for bounds in zip(begin, end, step, strict=True))]


def _depth_to_space(x: Tensor, *, block_size: int) -> Tensor:
    by_channel = x.unflatten(1, (block_size**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(by_channel, block_size)


def _multiply_batches(
    left: Tensor, right: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    left, right = left.mT if transpose_a else left, right.mT if transpose_b else right
    if left.shape[-2] == 1:  # cuBLAS runs a long vector product on a few multiprocessors only
        return (left.mT * right).sum(-2, keepdim=True)
    return left @ right


def _multiply(left: Tensor, right: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    left = left.movedim(0, -1) if transpose_a else left
    return torch.atleast_1d(torch.tensordot(left, right.movedim(-1, 0) if transpose_b else right, dims=1))


def _to_indices(values: Tensor, length: int) -> Tensor:
    return values.long().clamp(0, length - 1)


def _take(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    taken = x.index_select(axis, _to_indices(indices, x.shape[axis]).flatten())
    return taken.unflatten(axis, indices.shape)


def _pick(x: Tensor, indices: Tensor, *, keepdims: bool = False) -> Tensor:
    picked = x.gather(-1, _to_indices(indices, x.shape[-1]).reshape(*x.shape[:-1], 1))
    return picked if keepdims else picked.squeeze(-1)


def _create_range(
    *,
    start: float,
    device: torch.device,
    stop: float | None = None,
    step: float = 1,
    repeat: int = 1,
    **_: Any,
) -> Tensor:
    start, stop = (0, start) if stop is None else (start, stop)
    return torch.arange(start, stop, step, dtype=torch.float32, device=device).repeat_interleave(repeat)


def _create_reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: int | Ints | None = None, keepdims: bool = False) -> Tensor:
        return torch.atleast_1d(reduce(x, dim=axis, keepdim=keepdims))

    return apply


def _create_scalar_operator(function: Callable[[Tensor, float], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, scalar: float) -> Tensor:
        return function(x, scalar)

    return apply


def _sum_tensors(*tensors: Tensor) -> Tensor:
    return sum(tensors[1:], tensors[0])


def _transpose(x: Tensor, *, axes: Sequence[int] = ()) -> Tensor:
    return x.permute(*(axes or range(x.ndim)[::-1]))


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softrelu": functional.softplus,
    "gelu": functional.gelu,
}
_SCALAR_FUNCTIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "power": operator.pow,
    "rminus": lambda x, scalar: scalar - x,
    "rdiv": lambda x, scalar: scalar / x,
    "maximum": lambda x, scalar: x.clamp(min=scalar),
    "minimum": lambda x, scalar: x.clamp(max=scalar),
    "greater": lambda x, scalar: (x > scalar).float(),
    "greater_equal": lambda x, scalar: (x >= scalar).float(),
}
_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
}

OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        f"{prefix}_{name}": function
        for prefix in ("elemwise", "broadcast")
        for name, function in _ARITHMETIC.items()
    },
    **{f"_{name}_scalar": _create_scalar_operator(function) for name, function in _SCALAR_FUNCTIONS.items()},
    **{
        name: getattr(torch, name)
        for name in ("abs", "ceil", "exp", "log", "relu", "rsqrt", "sigmoid", "sqrt")
    },
    "Activation": _activate,
    "BlockGrad": torch.detach,
    "Cast": lambda x, *, dtype: x.to(getattr(torch, dtype)),
    "Concat": lambda *tensors, dim=1: torch.cat(tensors, dim),
    "Convolution": _convolve,
    "Deconvolution": _convolve_transposed,
    "Dropout": _drop_out,
    "FullyConnected": _apply_dense,
    "L2Normalization": lambda x, *, mode: functional.normalize(x, dim={"spatial": 2}[mode]),
    "LayerNorm": _normalize_layer,
    "LeakyReLU": _activate,
    "Pad": _pad,
    "Pooling": _pool,
    "Reshape": _reshape,
    "UpSampling": _upsample,
    "_arange": _create_range,
    "_contrib_BilinearResize2D": _resize_bilinear,
    "_contrib_arange_like": lambda x, *, axis: torch.arange(
        x.shape[axis], dtype=torch.float32, device=x.device
    ),
    "_copy": lambda x: x,
    "add_n": _sum_tensors,
    "argmax": lambda x, *, axis: x.argmax(axis).float(),
    "argsort": lambda x: x.argsort(-1).float(),
    "batch_dot": _multiply_batches,
    "broadcast_equal": lambda left, right: (left == right).to(left.dtype),
    "broadcast_greater_equal": lambda left, right: (left >= right).to(left.dtype),
    "broadcast_like": _broadcast_like,
    "clip": lambda x, *, a_min, a_max: x.clamp(a_min, a_max),
    "depth_to_space": _depth_to_space,
    "diag": lambda x, *, k=0: x.diagonal(k),
    "dot": _multiply,
    "expand_dims": lambda x, *, axis: x.unsqueeze(axis),
    "hard_sigmoid": lambda x, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "log_softmax": lambda x, *, axis=-1: x.log_softmax(axis),
    "mean": _create_reduction(torch.mean),
    "one_hot": lambda x, *, depth: (x[..., None] == torch.arange(depth, device=x.device)).float(),
    "pick": _pick,
    "reshape_like": _reshape_like,
    "slice": _slice,
    "slice_axis": _slice_axis,
    "slice_like": _slice_like,
    "softmax": lambda x, *, axis=-1: x.softmax(axis),
    "sort": lambda x, *, axis=-1: x.sort(axis).values,
    "sum": _create_reduction(torch.sum),
    "take": _take,
    "transpose": _transpose,
    # The passes in this package introduce these.
    "Attention": _apply_attention,
    "FixedBatchNorm": _normalize_with_running_statistics,
    "TrainingBatchNorm": _normalize_batch,
    "SyncBatchNorm": _normalize_global_batch,
}

LOW_PRECISION_OPERATORS = frozenset({"Convolution", "Deconvolution", "FullyConnected", "Attention"})
"""In mixed precision, their inputs are cast to the compute type."""

FULL_PRECISION_OPERATORS = frozenset(
    {"LayerNorm", "batch_dot", "dot", "log_softmax", "mean", "softmax", "sum"}
)
"""Their inputs are cast to float32."""
