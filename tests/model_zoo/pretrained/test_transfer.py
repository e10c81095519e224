import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.model_zoo import transfer_weights
from gluonseg.model_zoo.parameters import get_parameter_arrays
from tests.model_zoo.support import create_random_model, create_tiny_model


def find_differing_parameters(source, target):
    source_arrays = get_parameter_arrays(source)
    return {
        name
        for name, array in get_parameter_arrays(target).items()
        if not np.array_equal(array, source_arrays.get(name))
    }


def test_transfer_keeps_new_classifiers_only_for_other_classes():
    source, same, other = (
        create_tiny_model(seed=1, aux=True),
        create_tiny_model(aux=True),
        create_tiny_model("xyz", aux=True),
    )
    assert "Copied all" in transfer_weights(source, same)
    assert not find_differing_parameters(source, same)
    assert "classes differ" in transfer_weights(source, other)
    assert find_differing_parameters(source, other) == {
        "head.classifier.weight",
        "auxlayer.classifier.weight",
    }


def test_a_finer_fcn_reuses_the_layers_of_a_coarser_one():
    coarse, fine = create_random_model("fcn16s", "resnet18", seed=1), create_random_model("fcn8s", "resnet18")
    for parameter in coarse.head.collect_params().values():
        parameter.data()[:] += 0.5
    assert "part of the head is new" in transfer_weights(coarse, fine)
    new = {"skips.1.weight", "skips.1.bias", "doublers.1.weight", "upsampler.weight"}
    assert find_differing_parameters(coarse, fine) == {f"head.{name}" for name in new}
    with pytest.raises(UserError, match="do not fit the backbone"):
        transfer_weights(coarse, create_tiny_model())
