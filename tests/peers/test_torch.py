import mxnet as mx
import pytest

from gluonseg import UserError
from gluonseg.data import LabelMap
from gluonseg.model_zoo import BACKBONES, SegModel, Spec, build_model, load_model, save_model
from gluonseg.model_zoo.backbones import BackboneConfig
from gluonseg.model_zoo.backbones.dinov2 import DinoV2
from gluonseg.model_zoo.backbones.pretrained_weights import initialize_backbone
from gluonseg.nn.resize import resize_like, unpool
from gluonseg.weights.tensors import read_tensors
from tests.model_zoo.support import assert_close, count_parameters


def assert_matches(function, results, name):
    sizes = [size for size in range(3) if f"{name}/{size}/0" in results]
    assert len(sizes) >= 2
    for size in sizes:
        outputs = function(mx.nd.array(results[f"image/{size}"]))
        assert len(outputs) == sum(key.startswith(f"{name}/{size}/") for key in results)
        for index, output in enumerate(outputs):
            assert_close(output, results[f"{name}/{size}/{index}"])


def load_backbone(name, path, **config):
    backbone = BACKBONES[name].create(BackboneConfig(**config))
    initialize_backbone(backbone, name, str(path))
    return backbone


def test_torchvision_fcn(peer_directory, results):
    model = load_model(peer_directory / "fcn.pth")
    assert_matches(model, results, "fcn")
    assert_matches(model.base_forward, results, "fcn_backbone")
    assert model.classes[15] == "person"
    assert model.spec.preprocessing.get_working_size(260, 130) == (1040, 520)


def test_torchvision_deeplab_from_a_training_checkpoint(peer_directory, results):
    assert_matches(load_model(peer_directory / "deeplab.pth"), results, "deeplab")


@pytest.mark.parametrize(
    "name",
    ["resnet18", "googlenet", "alexnet", "mobilenetv3_large", "mobilenetv3_small", "mobilenetv4_small"],
)
def test_backbone(peer_directory, results, name):
    assert_matches(load_backbone(name, peer_directory / f"{name}.pth", output_stride=32), results, name)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnet_from_transformers(peer_directory, results, name):
    backbone = load_backbone(name, peer_directory / f"transformers_{name}", output_stride=32)
    assert_matches(lambda x: backbone(x)[1:], results, f"transformers_{name}")


def test_dinov2_from_timm(peer_directory, results):
    backbone = DinoV2(128, 4)
    initialize_backbone(backbone, "dinov2_small", str(peer_directory / "dinov2_timm.pth"))
    feature_map = backbone(mx.nd.array(results["dinov2_timm/image"]))[-1].asnumpy()
    assert_close(feature_map.reshape(1, 128, -1).transpose(0, 2, 1), results["dinov2_timm/tokens"])


@pytest.mark.parametrize("path", ["dinov2", "dinov2_bfloat16", "dinov2_sharded", "dinov2_in_memory.pth"])
def test_dinov2_from_transformers(peer_directory, results, path):
    backbone = DinoV2(128, 8)
    initialize_backbone(backbone, "dinov2_small", str(peer_directory / path))
    backbone.hybridize()
    assert_matches(backbone, results, "dinov2")


def test_convolutionalised_vgg_gives_the_classifiers_scores(peer_directory, results):
    fc7 = load_backbone("vgg16", peer_directory / "vgg16.pth", dense_layers=True)(
        mx.nd.array(results["vgg16/image"])
    )
    tensors = read_tensors(peer_directory / "vgg16.pth")
    scores = fc7[-1].asnumpy()[:, :, 3, 3] @ tensors["classifier.6.weight"].T + tensors["classifier.6.bias"]
    assert_close(scores, results["vgg16/scores"])


def test_convolutionalised_alexnet(peer_directory, results):
    backbone = load_backbone("alexnet", peer_directory / "alexnet.pth", dense_layers=True)
    assert_close(backbone(mx.nd.array(results["alexnet/image"]))[-1][:, :, 2, 2], results["alexnet/fc7"])


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("segformer_b0", "segformer_b0"),
        ("segformer_custom/model.safetensors", "segformer_custom"),
        ("segformer_bin", "segformer_custom"),
    ],
)
def test_segformer(peer_directory, results, path, name, tmp_path):
    model = load_model(peer_directory / path)
    assert_matches(model, results, name)
    save_model(model, tmp_path / "ours.params")
    assert load_model(tmp_path / "ours.params").spec == model.spec


def test_segformer_keeps_its_classes_and_preprocessing(peer_directory, results):
    spec = load_model(peer_directory / "segformer_custom").spec
    assert spec.label_map.classes == ("sky", "sea", "sand")
    assert list(map(spec.label_map.get_class_id, [0, 1, 3])) == [-1, 0, 2]
    assert spec.preprocessing.get_working_size(300, 200) == (96, 96)
    assert_close(spec.preprocessing.normalise(results["photo"]), results["photo/processed"])


@pytest.mark.parametrize("directory_name", ["mit", "segformer_b0"])
def test_a_directory_serves_as_the_pretrained_base(peer_directory, directory_name):
    model = build_model(
        Spec("segformer", "mit_b0", LabelMap.of_classes("ab")), str(peer_directory / directory_name)
    )
    tensors = read_tensors(peer_directory / directory_name / "model.safetensors")
    weight = tensors["segformer.encoder.patch_embeddings.0.proj.weight"]
    assert_close(model.named_parameters()["backbone.levels.0.patches.weight"].data(), weight)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("mit", "without a segmentation head"),
        ("dinov2", "'dinov2' model"),
        ("resnet18.pth", "not a model that gluonseg can read"),
        ("whole_model.pth", "state_dict"),
    ],
)
def test_other_files_are_refused(peer_directory, path, message):
    with pytest.raises(UserError, match=message):
        load_model(peer_directory / path)


def test_another_backbones_weights_are_refused(peer_directory):
    with pytest.raises(UserError, match="does not contain a resnet34.*pretrained_base=False"):
        load_backbone("resnet34", peer_directory / "resnet18.pth")


def test_unpool(results):
    values, encoded = (mx.nd.array(results[f"unpool/{name}"]) for name in ("values", "encoded"))
    assert_close(unpool(mx.nd, values, encoded), results["unpool"], 1e-7)


@pytest.mark.parametrize("align_corners", [False, True])
def test_resize_and_its_gradients(results, align_corners):
    large, gradient, expected = (results[f"resize/{align_corners}/{index}"] for index in range(3))
    small, like = mx.nd.array(results["unpool/values"]), mx.nd.ones(large.shape)
    small.attach_grad()
    like.attach_grad()
    like.grad[:] = 7
    with mx.autograd.record():
        resized = resize_like(mx.nd, small, like, align_corners)
    resized.backward(mx.nd.array(gradient))
    assert_close(resized, large)
    assert_close(small.grad, expected)
    assert not like.grad.asnumpy().any()


def test_unet_has_the_parameter_count_of_smp(results):
    model = SegModel(Spec("unet", "resnet18", LabelMap.of_classes([str(n) for n in range(21)])))
    assert count_parameters(model) == results["unet/count"]
