from contextlib import suppress
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from gluonseg import UserError
from gluonseg.data import get_named_label_map
from gluonseg.model_zoo import Spec, build_model, load_model, save_model, transfer_weights
from gluonseg.model_zoo.parameters import get_parameter_arrays
from gluonseg.weights.checkpoint import VERSION, Checkpoint, read_checkpoint, write_checkpoint
from tests.model_zoo.support import (
    assert_close,
    compute_probe_logits,
    create_band_preprocessing,
    create_input,
    create_tiny_model,
)


def get_permanent_path(version):
    return Path(__file__).with_name(f"version{version}.params")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_version_still_loads_and_predicts_the_same(version):
    """The files are permanent. Each carries the logits that it produced when it was written."""
    model = load_model(get_permanent_path(version))
    shape = (1, 5, 35, 45) if version >= 3 else (1, 3, 32, 40)
    x = mx.nd.array(np.sin(np.arange(np.prod(shape))).reshape(shape))
    assert model.spec.pad_input == (version >= 3)
    assert model.classes == ("sky", "sea", "sand")
    assert_close(model(x)[0].asnumpy()[0, :, ::8, ::8], np.array(model.info["logits"]))


def test_version_3_stores_the_band_selection_and_statistics():
    assert load_model(get_permanent_path(3)).spec.preprocessing == create_band_preprocessing(
        5, (6, 4, 3, 2, 1)
    )


def test_an_old_checkpoint_keeps_its_convention_until_it_is_upgraded(tmp_path):
    model = load_model(get_permanent_path(1))
    save_model(model, tmp_path / "a.params")
    reloaded = build_model(model.spec.upgrade_conventions(), pretrained_base=False)
    transfer_weights(model, reloaded)
    assert reloaded.spec.input_multiple > 1
    reloaded.load_parameters(tmp_path / "a.params")
    assert reloaded.spec.input_multiple == load_model(tmp_path / "a.params").spec.input_multiple == 1
    assert_close(compute_probe_logits(reloaded), compute_probe_logits(model), 1e-6)


def test_loading_a_head_also_sets_its_feature_depths(tmp_path):
    labels, x = (
        get_named_label_map("camvid"),
        mx.nd.array(np.sin(np.arange(3 * 42 * 56)).reshape(1, 3, 42, 56)),
    )
    source = build_model(Spec("detail", "dinov2_small", labels, feature_depths=(6, 8, 10, 12)), False)
    save_model(source, path := tmp_path / "source.params")
    transferred, reloaded = (build_model(Spec("detail", "dinov2_small", labels), False) for _ in range(2))
    transfer_weights(source, transferred)
    reloaded(x)  # traces it with the other depths
    reloaded.load_parameters(path)
    for model in (load_model(path), transferred, reloaded):
        assert model.spec == source.spec
        np.testing.assert_array_equal(model(x)[0].asnumpy(), source(x)[0].asnumpy())

    other_head_model = build_model(Spec("fcn", "dinov2_small", labels), False)
    transfer_weights(source, other_head_model)
    assert_close(source.backbone(x)[0].asnumpy(), other_head_model.backbone(x)[1].asnumpy())


@pytest.mark.parametrize("depths", [(), (6, 12), (1, 2, 3, 6), (6, 3, 9, 12), (0, 3, 6, 12)], ids=str)
def test_invalid_depths_are_refused(depths):
    with pytest.raises(UserError, match="four increasing integers"):
        Spec("detail", "dinov2_small", get_named_label_map("camvid"), feature_depths=depths)


def test_gluon_methods_write_and_read_checkpoints(tmp_path):
    source, target, path = create_tiny_model(seed=1), create_tiny_model(seed=2), tmp_path / "a.params"
    x = create_input(1, 3, 32, 32)
    target(x)
    source.save_parameters(str(path))
    target.load_parameters(str(path))
    assert_close(target(x)[0], source(x)[0], 1e-7)
    assert load_model(path).spec == source.spec
    with pytest.raises(UserError, match="does not contain segformer on mit_b0 with 2 classes"):
        create_tiny_model("ab").load_parameters(path)


def test_the_auxiliary_head_is_dropped_silently_and_added_with_a_message(tmp_path, capsys):
    save_model(create_tiny_model(aux=True), tmp_path / "with.params")
    save_model(load_model(tmp_path / "with.params", aux=False), tmp_path / "without.params")
    assert load_model(tmp_path / "without.params").auxlayer is None
    assert not capsys.readouterr().err
    assert len(load_model(tmp_path / "without.params", aux=True)(create_input(1, 3, 32, 32))) == 2
    assert "random" in capsys.readouterr().err


def test_an_omitted_backbone_is_fetched_and_verified(tmp_path):
    model, path = create_tiny_model(), tmp_path / "a.params"
    published = get_parameter_arrays(model.backbone)
    save_file(published, tmp_path / "model.safetensors")
    model.named_parameters()["backbone.levels.1.norm.beta"].data()[:] = 3
    save_model(model, path, omit_backbone=str(tmp_path))
    assert [name for name in read_checkpoint(path).params if "backbone" in name] == [
        "backbone.levels.1.norm.beta"
    ]
    np.testing.assert_equal(get_parameter_arrays(load_model(path)), get_parameter_arrays(model))

    published["levels.0.patches.bias"] += 1
    save_file(published, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="other backbone weights"):
        load_model(path)


def test_a_missing_pretrained_base_is_an_error(tmp_path):
    with pytest.raises(UserError, match="model.safetensors.*pretrained_base=False"):
        build_model(create_tiny_model().spec, str(tmp_path))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fcn_resnet50_aed", "Did you mean 'fcn_resnet50_ade'"),
        ("no/such.params", "neither a file"),
        (__file__, "not a weights"),
    ],
)
def test_an_invalid_source_is_named(name, message):
    with pytest.raises(UserError, match=message):
        load_model(name)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**12) | st.floats() | st.sampled_from(["", "fcn", "vgg16"]),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(["size", "mean", "depths"]), children)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(key=st.sampled_from([*Spec.__annotations__, "unknown"]), value=JSON)
def test_a_modified_spec_gives_a_clear_error(tmp_path_factory, key, value):
    path, valid = tmp_path_factory.getbasetemp() / "tampered.params", read_checkpoint(get_permanent_path(1))
    write_checkpoint(path, Checkpoint(valid.spec | {key: value}, valid.params))
    with suppress(UserError):
        assert load_model(path).classes == ("sky", "sea", "sand")
