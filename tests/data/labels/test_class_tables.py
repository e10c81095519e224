import pytest

from gluonseg import UserError
from gluonseg.data.labels.class_files import read_class_table
from gluonseg.data.readers.mask_values import unpack_color
from tests.data.labels.tables import COLOR_TABLES, ID_TABLES


def read_entries(directory, text, suffix="csv"):
    path = directory / f"classes.{suffix}"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_class_table(path).entries


@pytest.mark.parametrize("suffix", ["csv", "txt"])
@pytest.mark.parametrize("text", ID_TABLES)
def test_tables_of_ids(tmp_path, text, suffix):
    assert [entry[:2] for entry in read_entries(tmp_path, text, suffix)] == [("dry land", 0), ("café", 1)]


@pytest.mark.parametrize("text", COLOR_TABLES)
def test_tables_of_colors(tmp_path, text):
    entries = [(entry.name, unpack_color(entry.color)) for entry in read_entries(tmp_path, text)]
    assert entries == [("dry land", (10, 20, 30)), ("café", (255, 0, 0))]


@pytest.mark.parametrize(
    "names",
    [
        ["class 1", "class 2"],
        ["background", "grade 1", "grade 2"],
        ["0", "1", "2"],
        ["background", "label"],
        ["red", "green"],
        ["grey", "white"],
    ],
)
def test_names_that_look_like_ids_or_headers(tmp_path, names):
    assert [entry[:2] for entry in read_entries(tmp_path, "\n".join(names), "txt")] == [
        (n, i) for i, n in enumerate(names)
    ]


def test_a_column_of_values_under_a_header(tmp_path):
    assert [entry[:2] for entry in read_entries(tmp_path, "Pixel Value\n0\n255\n")] == [
        ("0", 0),
        ("255", 255),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 classes"),
        ("id,name\n0,a\n0,b", "both 'a' and 'b'"),
        ("id,name\n0,a\none,b", "'one, b'"),
        ("name,r,g,b\na,0,0,300", "a, 0, 0, 300"),
        ("id,name\n#REF!,a\n1,b", "#REF!"),
        ("0,a\n1\n2,c", "not every row"),
        ("id,name\n0,café".encode("cp1252"), "UTF-8"),
        ("a\n" * 600_000, "larger than"),
    ],
    ids=range(8),
)
def test_invalid_tables_name_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=f"classes.csv.*{message}"):
        read_entries(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["Site report\n\nLabel\nbackground\ncar", "Notes,Label\nall else,background\n,car"]
)
def test_one_column_of_names_below_a_title_or_beside_notes(tmp_path, text):
    assert [entry[:2] for entry in read_entries(tmp_path, text)] == [("background", 0), ("car", 1)]
