"""Dynamic loss scaling, without which small float16 gradients would underflow."""

from typing import Any

INITIAL_LOSS_SCALE = 2.0**15
GROWTH_INTERVAL = 500


def update_loss_scale(scale: Any, is_finite: Any, step: Any) -> Any:
    """Halve ``scale`` after an overflow and double it at intervals. It has no branch, so tensors work too."""
    return scale * (0.5 + 0.5 * is_finite) * (1 + (step % GROWTH_INTERVAL == 0) * is_finite)
