"""Resampling to sizes that are known only when the graph runs."""

from typing import Any

from mxnet.ndarray import NDArray


def resize_like(F: Any, x: Any, like: Any, align_corners: bool) -> Any:
    """Resize ``x`` bilinearly to the height and width of ``like``."""
    # The operator can leave stale values in the gradient of its second input.
    return F.contrib.BilinearResize2D(x, F.BlockGrad(like), mode="like", align_corners=align_corners)


def crop_like(F: Any, x: Any, like: Any) -> Any:
    """Crop ``x`` at the bottom and right to the height and width of ``like``."""
    return F.slice_like(x, F.BlockGrad(like), axes=(2, 3))


def pad_to_multiple(F: Any, x: Any, multiple: int) -> Any:
    """Repeat the last row and column of ``x`` until its height and width are multiples of ``multiple``."""
    # Pad widths are static, so pad by the maximum and crop to ceil(side / multiple) whole cells.
    padded = F.pad(x, mode="edge", pad_width=(0, 0, 0, 0, 0, multiple - 1, 0, multiple - 1))
    cells = F.slice(x, begin=(0, 0, 0, 0), end=(1, 1, None, None), step=(1, 1, multiple, multiple))
    return crop_like(F, padded, F.UpSampling(cells, scale=multiple, sample_type="nearest"))


def resize_bicubic_like(F: Any, grid: Any, side: int, like: Any) -> Any:
    """Resize an NCHW ``grid`` of ``side`` x ``side`` to the size of ``like``, as PyTorch does."""
    taps = _create_range(F, -2, side + 2, like).reshape((-1, 1))
    # Taps beyond the border are clamped to it.
    offsets = F.broadcast_sub(F.clip(taps, 0, side - 1), _create_range(F, 0, side, like).reshape((1, -1)))
    clamp_matrix = F.clip(1 - F.abs(offsets), 0, 1)

    def compute_weights(axis: int) -> Any:
        position, length = _compute_positions(F, like, axis)
        source = F.broadcast_div((position + 0.5) * side, length) - 0.5
        distance = F.abs(F.broadcast_sub(taps, source.reshape((1, -1))))
        near, far = F.clip(distance, 0, 1), F.clip(distance, 1, 2)
        keys_kernel = (1.25 * near - 2.25) * near * near + 1 - 0.75 * (far - 1) * (far - 2) * (far - 2)
        return F.dot(F.transpose(clamp_matrix, (1, 0)), keys_kernel)

    return _apply_separable(F, grid, compute_weights(2), compute_weights(3))


def pool_adaptive_average(F: Any, x: Any, bins: int) -> Any:
    """Average over ``bins`` x ``bins`` cells. A pixel that overlaps a cell has full weight in it."""
    cell = _create_range(F, 0, bins, x).reshape((1, -1))

    def compute_weights(axis: int) -> Any:
        position, length = _compute_positions(F, x, axis)
        start, end = F.broadcast_mul(cell, length), F.broadcast_mul(cell + 1, length)
        after_start = F.clip(F.broadcast_sub((position + 1) * bins, start), 0, 1)
        inside = after_start * F.clip(F.broadcast_sub(end, position * bins), 0, 1)
        return F.broadcast_div(inside, F.sum(inside, axis=0, keepdims=True))

    return _apply_separable(F, x, compute_weights(2), compute_weights(3))


def pool_max_2x2(F: Any, x: Any) -> Any:
    """Max-pool 2x2 windows, including an odd last row and column."""
    return F.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max", pooling_convention="full")


def unpool(F: Any, x: Any, encoded: Any) -> Any:
    """Scatter each value of ``x`` to the first maximum of its 2x2 window in ``encoded``, with 0 elsewhere."""
    encoded = F.BlockGrad(encoded)

    def upsample(pooled: Any) -> Any:
        return crop_like(F, F.UpSampling(pooled, scale=2, sample_type="nearest"), encoded)

    def is_maximum(values: Any) -> Any:
        return F.broadcast_equal(values, upsample(pool_max_2x2(F, values)))

    rows, columns = _compute_positions(F, encoded, 2)[0], _compute_positions(F, encoded, 3)[0]
    row_major_rank = F.broadcast_add(2 * rows, columns.reshape((1, -1))) + 1
    return upsample(x) * F.BlockGrad(is_maximum(F.broadcast_div(is_maximum(encoded), row_major_rank)))


def _create_range(F: Any, start: int, stop: int, like: Any) -> Any:
    """Return ``arange(start, stop)`` on the device of ``like``. A symbol gets its device when it is bound."""
    return F.arange(start, stop, ctx=like.context) if isinstance(like, NDArray) else F.arange(start, stop)


def _compute_positions(F: Any, x: Any, axis: int) -> tuple[Any, Any]:
    """Return the indices along ``axis`` as a column vector, and that axis's length as a 1x1 matrix."""
    position = F.contrib.arange_like(F.BlockGrad(x), axis=axis).reshape((-1, 1))
    return position, F.sum(position * 0 + 1, axis=0, keepdims=True)


def _apply_separable(F: Any, x: Any, rows: Any, columns: Any) -> Any:
    """Multiply each spatial axis by its (source length, target length) matrix."""
    for weights in (columns, rows):
        x = F.transpose(F.dot(x, F.BlockGrad(weights)), (0, 1, 3, 2))
    return x
