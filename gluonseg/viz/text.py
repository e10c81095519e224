"""Fonts, and truncation of class and file names for display."""

import functools
import importlib.util
from pathlib import Path

from PIL import ImageFont

from gluonseg.errors import escape_unprintable


@functools.cache
def load_font(font_size: int) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans from matplotlib, because Pillow's default font has no Greek or Cyrillic."""
    spec = importlib.util.find_spec("matplotlib")  # Avoids the slow import.
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", font_size)


def truncate_text(text: str, font_size: int, max_width: float) -> str:
    """Replace the middle of ``text`` with an ellipsis until it fits ``max_width`` pixels."""
    text = truncated = escape_unprintable(text)
    end_length = min(len(text) // 2, 100)
    while end_length > 1 and load_font(font_size).getlength(truncated) > max_width:
        end_length -= 1
        truncated = f"{text[:end_length]}…{text[-end_length:]}"
    return truncated
