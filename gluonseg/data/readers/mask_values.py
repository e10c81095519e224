"""Mask values as integers: a palette index, a grey level, or an RGB colour packed with ``COLOR_FLAG``.

A colour with equal channels packs to its grey level, so a mask has the same values in any colour mode.
"""

import re
from typing import Any

import numpy as np

COLOR_FLAG = 1 << 24

Color = tuple[int, int, int]


def pack_colors(colors: Any) -> np.ndarray:
    """Return the values of ``(..., 3)`` colours."""
    red, green, blue = (np.asarray(colors)[..., channel].astype(np.int32) for channel in range(3))
    return np.where((red == green) & (red == blue), red, COLOR_FLAG | red << 16 | green << 8 | blue)


def unpack_color(value: int) -> Color:
    return (value >> 16 & 255, value >> 8 & 255, value & 255) if value >= COLOR_FLAG else (value,) * 3


def format_value(value: int) -> str:
    return f"#{value - COLOR_FLAG:06x}" if value >= COLOR_FLAG else str(value)


def parse_color(text: str) -> int | None:
    """Return the value of ``#ff8000``, ``255,128,0`` or ``(255 128 0)``, or None if ``text`` is no colour."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return int(pack_colors(list(bytes.fromhex(text[1:]))))
    match = re.fullmatch(r"(?:rgb)?[(\[]? *(\d{1,3})[,; ]+(\d{1,3})[,; ]+(\d{1,3}) *[)\]]?", text, re.I)
    channels = [int(channel) for channel in match.groups()] if match else []
    return int(pack_colors(channels)) if channels and max(channels) < 256 else None


def parse_value(text: str) -> int | None:
    """Return the value of an integer or a colour, or None if ``text`` is neither."""
    if not re.fullmatch(r"[-+]?\d{1,7}([.,]0+|(\.\d+)?[eE]\+?0?[0-6])?", text):
        return parse_color(text)
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else None
