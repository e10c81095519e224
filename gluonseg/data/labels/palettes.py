"""Display colours for classes."""

from gluonseg.data.readers.mask_values import Color


def create_default_palette(count: int) -> tuple[Color, ...]:
    """Return PASCAL VOC's palette: the bits of an id go to R, G and B in turn, most significant first."""

    def get_channel(bits: int) -> int:
        return sum((bits >> 3 * index & 1) << 7 - index for index in range(8))

    return tuple(
        (get_channel(class_id), get_channel(class_id >> 1), get_channel(class_id >> 2))
        for class_id in range(count)
    )
