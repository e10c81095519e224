"""A legend of colour swatches and names, wrapped into rows and drawn with Pillow."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from gluonseg.viz.text import load_font, truncate_text

Palette = Sequence[Sequence[int]]
LegendEntry = tuple[str, Sequence[int]]


@dataclass(frozen=True)
class Legend:
    entries: Sequence[LegendEntry]
    font_size: int

    @property
    def line_height(self) -> int:
        return self.font_size * 3 // 2

    def measure_height(self, width: int) -> int:
        """Return the height that all entries need at ``width``."""
        boxes = self._compute_boxes(self._truncate_names(width), width)
        return max((top + self.line_height for _, top, _ in boxes), default=0)

    def draw(self, canvas: Image.Image, origin: tuple[int, int], width: int, height: int) -> None:
        """Draw as many entries as fit, followed by the count of the others."""
        names, line_height = self._truncate_names(width), self.line_height
        for visible_count in range(len(names), 0, -1):
            hidden_count = len(names) - visible_count
            texts = names[:visible_count] + [f"+{hidden_count} more"] * (hidden_count > 0)
            boxes = self._compute_boxes(texts, width)
            if boxes[-1][1] + line_height <= height:
                break
        else:
            return
        drawing, margin, font = ImageDraw.Draw(canvas), self.font_size // 4, load_font(self.font_size)
        for index, (text, (left, top, box_width)) in enumerate(zip(texts, boxes, strict=True)):
            x, y = origin[0] + left, origin[1] + top
            drawing.rectangle((x, y, x + box_width, y + line_height), fill="white")
            if index < visible_count:
                swatch = (x + margin, y + margin, x + line_height - margin, y + line_height - margin)
                drawing.rectangle(swatch, fill=tuple(map(int, self.entries[index][1])), outline="grey")
            drawing.text((x + line_height + margin, y + line_height / 2), text, "black", font, "lm")

    def _truncate_names(self, width: int) -> list[str]:
        max_width = min(width - self.line_height - self.font_size, 16 * self.font_size)
        return [truncate_text(name, self.font_size, max_width) for name, _ in self.entries]

    def _compute_boxes(self, texts: Sequence[str], width: int) -> list[tuple[int, int, int]]:
        """Return the left, top and width of each entry."""
        boxes, left, top = [], 0, 0
        for text in texts:
            box_width = self.line_height + int(load_font(self.font_size).getlength(text)) + self.font_size
            if left and left + box_width > width:
                left, top = 0, top + self.line_height
            boxes.append((left, top, box_width))
            left += box_width
        return boxes
