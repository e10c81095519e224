import hashlib
import shutil
from dataclasses import replace

import mxnet as mx
import pytest

from gluonseg.model_zoo import get_fcn, load_model
from gluonseg.model_zoo.pretrained.cards import get_cards
from tests.model_zoo.support import assert_close, create_input
from tests.oracles import import_gluoncv
from tests.weights.test_download import server  # noqa: F401

gluoncv = import_gluoncv()


def create_gluoncv_model(class_name, nclass):
    model = getattr(gluoncv.model_zoo, class_name)(nclass, pretrained_base=False, crop_size=64)
    mx.random.seed(0)
    model.initialize(mx.init.Xavier(magnitude=4), force_reinit=True)
    model(create_input(1, 3, 64, 64))
    for name, parameter in model.collect_params().items():
        if len(parameter.shape) == 1:
            low, high = (0.6, 1.2) if name.endswith(("gamma", "var")) else (-0.2, 0.2)
            parameter.set_data(mx.nd.random.uniform(low, high, parameter.shape))
    return model


@pytest.mark.parametrize("class_name", ["FCN", "PSPNet", "DeepLabV3"])
def test_logits_match(class_name, tmp_path):
    reference = create_gluoncv_model(class_name, 4)
    reference.save_parameters(str(tmp_path / "gluoncv.params"))
    model = load_model(tmp_path / "gluoncv.params")
    square, rectangle = create_input(1, 3, 64, 64), create_input(1, 3, 301, 37)
    for logits, expected in zip(model(square), reference(square), strict=True):
        assert_close(logits, expected)
    assert_close(model(rectangle)[0], reference.predict(rectangle))


def test_get_fcn_downloads_the_published_model(server, tmp_path, monkeypatch):  # noqa: F811
    name = "fcn_resnet50_ade-3479525a"
    reference, file = create_gluoncv_model("FCN", 150), tmp_path / f"{name}.params"
    reference.save_parameters(str(file))
    shutil.make_archive(str(server.directory / "gluon" / "models" / name), "zip", tmp_path, file.name)
    card = replace(
        get_cards()["fcn_resnet50_ade"], hash="sha1:" + hashlib.sha1(file.read_bytes()).hexdigest()
    )
    monkeypatch.setitem(get_cards(), card.name, card)
    monkeypatch.setenv("MXNET_GLUON_REPO", server.url)
    model = get_fcn("ade20k", pretrained=True, root=tmp_path / "cache")
    assert_close(model(create_input(1, 3, 64, 64))[0], reference(create_input(1, 3, 64, 64))[0])
    assert model.classes[0] == "wall"
    assert model.spec.preprocessing.get_working_size(375, 500) == (375, 500)


def test_cards_have_the_publishers_urls_and_hashes():
    store = gluoncv.model_zoo.model_store
    published = [card for card in get_cards().values() if card.measured_by == "GluonCV"]
    assert published
    for card in published:
        file_name = f"{card.name}-{store.short_hash(card.name)}"
        assert card.source == store._url_format.format(repo_url=store.apache_repo_url, file_name=file_name)
        assert card.hash == f"sha1:{store._model_sha1[card.name]}"
