import os

import tifffile

from gluonseg.data.readers.images import read_image
from gluonseg.data.readers.sources import POOL_SIZE
from tests.data.readers.support import create_samples


def test_rewritten_stack_is_not_read_from_the_pool(tmp_path):
    for seed in (0, 1):
        stack = create_samples((5, 8, 40), "uint16", seed)
        tifffile.imwrite(tmp_path / "new.tif", stack)
        path = (tmp_path / "new.tif").replace(tmp_path / "a.tif")
        assert (read_image(path, frame=4)[..., 0] == stack[4]).all()


def test_open_file_count_is_bounded(tmp_path):
    initial_count = len(os.listdir("/dev/fd"))
    for index in range(3 * POOL_SIZE):
        tifffile.imwrite(tmp_path / f"{index}.tif", create_samples((5, 8, 40), "uint16"))
        read_image(tmp_path / f"{index}.tif", frame=0)
    assert len(os.listdir("/dev/fd")) <= initial_count + POOL_SIZE
