import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.labels.support import PAIRS
from tests.data.saving import CLASS_NAMES, write_pairs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_map": ("0=a", "1=b")}, "pixels of 2"),
        ({"label_map": ("0",)}, "VALUE=CLASS"),
        ({"ignore": ("cra",), "classes": CLASS_NAMES}, "Did you mean 'car'"),
        ({"classes": ("absent.csv",)}, "no such file"),
        ({"ignore": ("1", "2")}, "one class"),
        ({"stray": "snap"}, "nearest"),
        ({"label_map": ("8-1=a",)}, "8-1.*ascending"),
        ({"label_map": ("1-5=a", "5-9=b")}, "5-9.*overlap"),
        ({"label_map": ("1=5000",)}, "5000 must be below 4096"),
        ({"instance_masks": True, "classes": CLASS_NAMES}, "3 class names"),
    ],
)
def test_invalid_options(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        open_dataset(write_pairs(tmp_path, PAIRS), DataOptions(**options))
