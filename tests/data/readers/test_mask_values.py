import pytest

from gluonseg.data.readers.mask_values import format_value, parse_value, unpack_color


@pytest.mark.parametrize("text", ["#FF8000", "255,128,0", "(255 128 0)", "rgb(255, 128, 0)", "[255;128;0]"])
def test_color_notations(text):
    assert unpack_color(parse_value(text)) == (255, 128, 0) and format_value(parse_value(text)) == "#ff8000"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("7", 7), ("-1", -1), ("7,0", 7), ("2.55E+02", 255), ("#070707", 7), ("7.5", None), ("256,0,0", None)],
)
def test_integers_and_greys(text, expected):
    assert parse_value(text) == expected
