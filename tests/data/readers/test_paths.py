import pytest

from gluonseg import UserError
from gluonseg.data.readers.images import read_image
from gluonseg.data.readers.paths import find_images, is_image
from tests.data.readers.support import RGB, save_image


def test_find_images_skips_hidden_files_and_link_cycles(tmp_path):
    for name in ("b/é 1.2.JPG", "a.png", ".c.png", "__MACOSX/a.png", ".cache/a.png"):
        save_image(tmp_path / name, RGB)
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    (tmp_path / "notes.txt").touch()
    assert find_images(tmp_path) == [tmp_path / "a.png", tmp_path / "b/é 1.2.JPG"]


@pytest.mark.parametrize("name", ["photo.HEIC", "scan.nii.gz", "slice.dcm"])
def test_unsupported_formats_are_listed_and_then_refused(tmp_path, name):
    (path := tmp_path / name).touch()
    assert find_images(tmp_path) == [path] and not is_image(path)
    with pytest.raises(UserError, match=f"{name} is in an unsupported image format"):
        read_image(path)
