import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, LabelMap, create_default_palette, open_dataset
from tests.data.labels.support import BINARY, PAIRS, serialize_relabeled
from tests.data.saving import (
    CLASS_NAMES,
    COLORS,
    create_encoder,
    make_pairs,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)


class TestWithModelLabelMap:
    def test_classes_are_matched_by_name(self, tmp_path):
        (write_pairs(tmp_path / "test", BINARY) / "classes.txt").write_text("Tree\nroad\nunused")
        dataset = open_dataset(tmp_path / "test", label_map=LabelMap.of_classes(CLASS_NAMES))
        assert dataset.label_map.classes == CLASS_NAMES and serialize_pairs(
            dataset.split("test")
        ) == serialize_relabeled(BINARY, [2, 0])

    def test_a_class_that_the_model_lacks_is_an_error(self, tmp_path):
        (write_pairs(tmp_path, BINARY) / "classes.txt").write_text("road\nlorry")
        model = LabelMap.of_classes(CLASS_NAMES)
        with pytest.raises(UserError, match="'lorry'.*label_map"):
            open_dataset(tmp_path, label_map=model)
        assert serialize_dataset(
            open_dataset(tmp_path, DataOptions(label_map=("lorry=car",)), model)
        ) == serialize_pairs(BINARY)

    @pytest.mark.parametrize(
        "values",
        [[0, 128, 255], [0, 1, 2], COLORS[[0, 2, 1]], np.array(create_default_palette(5))[[0, 2, 4]]],
    )
    @pytest.mark.parametrize("present", [[0, 2], [1, 2], [1, 1]])
    def test_a_directory_with_some_of_the_classes_takes_the_stored_label_map(self, tmp_path, values, present):
        model = open_dataset(write_pairs(tmp_path / "all", PAIRS, encode=create_encoder(values))).label_map
        write_pairs(tmp_path / "some/test", BINARY, encode=create_encoder(np.array(values)[present]))
        assert serialize_dataset(open_dataset(tmp_path / "some", label_map=model)) == serialize_relabeled(
            BINARY, present
        )

    @pytest.mark.parametrize(("trained", "given"), [([0, 1], [0, 255]), ([0, 255], [0, 1])])
    def test_binary_masks_match_any_two_class_model(self, tmp_path, trained, given):
        own = open_dataset(write_pairs(tmp_path / "a", BINARY, encode=create_encoder(trained))).label_map
        write_pairs(tmp_path / "b", BINARY, encode=create_encoder(given))
        for model in (own, LabelMap.of_classes(CLASS_NAMES[:2])):
            assert serialize_dataset(open_dataset(tmp_path / "b", label_map=model)) == serialize_pairs(BINARY)

    @pytest.mark.parametrize("values", [[0, 255], [0, 7], [0, 90, 200]])
    def test_values_that_the_model_does_not_know_are_an_error(self, tmp_path, values):
        write_pairs(tmp_path, make_pairs(classes=len(values)), encode=create_encoder(values))
        with pytest.raises(UserError, match="label_map"):
            open_dataset(tmp_path, label_map=LabelMap.of_classes(CLASS_NAMES))

    def test_an_ignored_zero_stays_ignored(self, tmp_path):
        model = open_dataset(write_pairs(tmp_path / "a", PAIRS), DataOptions(ignore=("0",))).label_map
        assert serialize_dataset(
            open_dataset(write_pairs(tmp_path / "b", BINARY), label_map=model)
        ) == serialize_relabeled(BINARY, [-1, 0])
