import mxnet as mx
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

from gluonseg import UserError
from gluonseg.data import get_named_label_map
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.model_zoo import FCN, SegBaseModel, SegModel, Spec, dilatedresnetv0, get_fcn, get_model
from gluonseg.model_zoo.backbones.pretrained_weights import get_backbone
from gluonseg.model_zoo.parameters import get_parameter_arrays, set_parameters
from gluonseg.nn.resize import pool_adaptive_average
from tests.model_zoo.support import assert_close, count_parameters, create_input, create_random_model


@pytest.mark.parametrize(
    ("model", "backbone", "dataset", "millions", "tolerance"),
    [
        ("fcn32s", "vgg16", "pascal_voc", 134, 0.5),  # Long et al., table 1
        ("fcn32s", "alexnet", "pascal_voc", 57, 0.5),
        ("fcn32s", "googlenet", "pascal_voc", 6, 0.5),
        ("segnet", "vgg16", "camvid", 29.45, 0.05),  # twice the paper's 14.7M encoder
        ("segformer", "mit_b0", "ade20k", 3.8, 0.06),  # Xie et al., table 2
        ("segformer", "mit_b1", "ade20k", 13.7, 0.06),
        ("segformer", "mit_b2", "ade20k", 27.5, 0.06),
        ("segformer", "mit_b3", "ade20k", 47.3, 0.06),
        ("segformer", "mit_b4", "ade20k", 64.1, 0.06),
        ("segformer", "mit_b5", "ade20k", 84.7, 0.06),
    ],
)
def test_parameter_counts_match_the_papers(model, backbone, dataset, millions, tolerance):
    count = count_parameters(SegModel(Spec(model, backbone, get_named_label_map(dataset))))
    assert count / 1e6 == pytest.approx(millions, abs=tolerance)


@pytest.mark.parametrize(
    ("model", "backbone", "count"),
    [("fcn", "resnet50", 35322218), ("fcn", "resnet101", 54314346), ("deeplab", "resnet101", 60996202)],
)
def test_parameter_counts_match_torchvision(model, backbone, count):
    spec = Spec(model, backbone, get_named_label_map("coco"), aux=True, head_bias=False)
    assert count_parameters(SegModel(spec)) == count


@pytest.mark.parametrize("depth", [18, 50])
def test_a_dilated_resnet_subsampled_is_the_strided_one(depth):
    x, strided = create_input(1, 3, 97, 70), dilatedresnetv0.DilatedResNetV0(depth, 32)
    set_parameters(strided, {})
    for stride in (8, 16):
        dilated = dilatedresnetv0.DilatedResNetV0(depth, stride)
        set_parameters(dilated, get_parameter_arrays(strided))
        assert_close(dilated(x)[-1].asnumpy()[..., :: 32 // stride, :: 32 // stride], strided(x)[-1])


def test_gluoncv_style_base_model_and_fcn():
    c3, c4 = SegBaseModel(10, aux=False, pretrained_base=False).base_forward(create_input(1, 3, 64, 48))
    assert (c3.shape, c4.shape) == ((1, 1024, 8, 6), (1, 2048, 8, 6))
    model = get_fcn(backbone="resnet18", pretrained_base=False)
    assert isinstance(model, FCN)
    c3, c4 = model.base_forward(create_input(1, 3, 64, 48))
    assert model.head(c4).shape == model.auxlayer(c3).shape == (1, 21, 8, 6)
    assert [
        item.shape[1] for item in FCN(4, "resnet18", pretrained_base=False)(create_input(1, 3, 32, 32))
    ] == [
        4,
        4,
    ]


def test_the_skip_head_starts_as_bilinear_upsampling_of_the_coarse_scores():
    model = create_random_model("fcn32s", "resnet18")
    x = create_input(1, 3, 96, 128)
    coarse = model.head.classifier(model.backbone(x)[-1])
    expected = mx.nd.contrib.BilinearResize2D(coarse, height=96, width=128, align_corners=False)
    assert_close(model(x)[0][:, :, 16:-16, 16:-16], expected[:, :, 16:-16, 16:-16])
    skips = create_random_model("fcn8s", "resnet18").head.skips
    assert not any(array.any() for array in get_parameter_arrays(skips).values())


def test_deconv_passes_through_stride_32():
    model = SegModel(Spec("deconv", "resnet18", get_named_label_map("pascal_voc")))
    assert model.backbone(mx.sym.var("x"))[-1].infer_shape(x=(1, 3, 352, 448))[1] == [(1, 512, 11, 14)]
    widths = (512, 256, 128, 64, 32, 16)
    assert count_parameters(model.head) == 16 * np.dot(widths[:-1], widths[1:]) + 17 * 21


def test_the_foreground_model_has_one_logit():
    model = create_random_model("deconv", "vgg16", classes="ab")
    logits = model(create_input(1, 3, 32, 32))[0].asnumpy()
    assert model.head.classifier.weight.shape[0] == 1
    assert not logits[:, 0].any() and logits[:, 1].any()


@pytest.mark.parametrize("name", ["psp", "deeplab"])
def test_training_at_batch_size_1_is_accurate_in_inference_mode(name):
    model = create_random_model(name, "resnet18", classes="ab", output_stride=16)
    labels = mx.nd.zeros((2, 64, 64))
    labels[0, :, 32:] = labels[1, :32] = 1
    x = create_input(2, 3, 64, 64) * 0.3 + labels.expand_dims(1) * 2 - 1
    trainer = mx.gluon.Trainer(model.head.collect_params(), "sgd", {"learning_rate": 0.02})
    for index in [0, 1] * 40:
        with mx.autograd.record():
            logits = model(x[index : index + 1])[0]
            loss = mx.gluon.loss.SoftmaxCrossEntropyLoss(axis=1)(logits, labels[index : index + 1])
        loss.backward()
        trainer.step(1)
    assert (model(x)[0].argmax(1) == labels).mean() > 0.9


@pytest.mark.parametrize("bins", [1, 2, 3, 6])
def test_adaptive_average_matches_mxnet(bins):
    x = create_input(2, 3, 4, 17)
    assert_close(
        pool_adaptive_average(mx.nd, x, bins), mx.nd.contrib.AdaptiveAvgPooling2D(x, output_size=bins)
    )


def test_the_seed_determines_the_weights():
    first, repeated, other = (
        get_parameter_arrays(create_random_model("fcn", "resnet18", seed=seed).head) for seed in (1, 1, 2)
    )
    np.testing.assert_equal(first, repeated)
    assert not np.array_equal(first["classifier.weight"], other["classifier.weight"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: create_random_model("unet", "dinov2_small"),
            "unet needs .* stride 14. Use backbone='resnet18'",
        ),
        (lambda: create_random_model("fcn8s", "resnet18", output_stride=8), "Omit output_stride"),
        (lambda: create_random_model("fcn", "vgg16", output_stride=8), "ResNets only"),
        (lambda: create_random_model("unt", "resnet18"), "Did you mean 'unet'"),
        (lambda: get_fcn(backbone="resnet51"), "Unknown backbone"),
        (lambda: get_fcn("pascal"), "Unknown data set"),
        (lambda: get_fcn(backbone="resnet18", pretrained=True), "no pretrained weights"),
        (lambda: get_fcn(norm_layer=mx.gluon.nn.GroupNorm), "norm_layer=.*not supported"),
        (lambda: get_model("yolo"), "Unknown model"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_mobilenet_with_gelu_approximates_the_pretrained_features():
    photo = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((224, 256))
    x = mx.nd.array(Preprocessing().normalise(np.array(photo)[None]))
    expected, with_gelu, with_relu = (
        [feature.asnumpy().ravel() for feature in get_backbone(f"mobilenetv3_large{suffix}", True)(x)]
        for suffix in ("", "_gelu", "_relu")
    )
    assert all(np.corrcoef(pair)[0, 1] > 0.85 for pair in zip(expected, with_gelu, strict=True))
    assert np.corrcoef(expected[-1], with_relu[-1])[0, 1] < 0.5
