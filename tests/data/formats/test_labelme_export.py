import numpy as np

from tests.data.formats.support import assert_reads_as, create_scene, create_scenes, write_file, write_labelme


def write_export(directory, seed, names):
    scene = create_scene(directory / "img.png", seed)
    ids = np.array([names.index(name) for name in ("_background_", "car", "tree")], np.uint8)
    write_file(directory / "label.png", ids[scene.labels])
    write_file(directory / "label_viz.png", np.zeros((24, 32, 3), np.uint8))
    write_file(directory / "label_names.txt", "\n".join(names))
    return scene


def test_each_directory_has_its_own_ids(tmp_path):
    first = write_export(tmp_path / "a_json", 0, ["_background_", "car", "tree"])
    second = write_export(tmp_path / "b_json", 1, ["_background_", "tree", "car"])
    assert_reads_as(tmp_path, [first, second])


def test_an_export_beside_its_source_is_no_second_sample(tmp_path):
    scenes = create_scenes(tmp_path)
    write_labelme(tmp_path, "", scenes)
    write_export(tmp_path / "0_json", 0, ["_background_", "car", "tree"])
    assert_reads_as(tmp_path, scenes)
