"""Saves the peers' models, with random weights, and their outputs. Run by ``GLUONSEG_PEERS_PYTHON``."""

import argparse
import sys
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import timm
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional
from torchvision.models import segmentation

directory = Path(sys.argv[1])
torch.manual_seed(0)
torch.set_grad_enabled(False)
images = [torch.randn(2, 3, 56, 56), torch.randn(1, 3, 77, 109)]
results = {f"image/{size}": image for size, image in enumerate(images)}


def randomize_vectors(model):
    """Replace default biases and statistics, so that a swapped pair of tensors changes the output."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            is_centered = name.endswith(("bias", "running_mean"))
            tensor.uniform_(*((-0.2, 0.2) if is_centered else (0.6, 1.2)))
    return model.eval()


def record_outputs(name, function):
    for size, image in enumerate(images):
        results.update({f"{name}/{size}/{index}": output for index, output in enumerate(function(image))})


def record_parameter_count(name, model):
    results[f"{name}/count"] = torch.tensor(sum(parameter.numel() for parameter in model.parameters()))


def record_layer_outputs(name, model, layers):
    def compute_outputs(image):
        outputs = []
        hooks = [
            layer.register_forward_hook(lambda _, __, out: outputs.append(out.clone())) for layer in layers
        ]
        model(image)
        for hook in hooks:
            hook.remove()
        return outputs

    record_outputs(name, compute_outputs)
    torch.save(model.state_dict(), directory / f"{name}.pth")


def record_torchvision_models():
    fcn = randomize_vectors(segmentation.fcn_resnet50(weights_backbone=None, aux_loss=True))
    torch.save(fcn.state_dict(), directory / "fcn.pth", _use_new_zipfile_serialization=False)
    record_outputs("fcn", lambda image: fcn(image).values())
    record_outputs("fcn_backbone", lambda image: fcn.backbone(image).values())

    # As torchvision's training script saves it, from several devices and in the channels-last layout.
    deeplab = randomize_vectors(segmentation.deeplabv3_resnet50(weights_backbone=None, num_classes=5))
    state = nn.DataParallel(deeplab.to(memory_format=torch.channels_last)).state_dict()
    optimizer = torch.optim.SGD(deeplab.parameters(), 0.1).state_dict()
    extras = {"optimizer": optimizer, "args": argparse.Namespace(lr=0.1), "best": np.float64(0.5)}
    torch.save({"model": state, **extras}, directory / "deeplab.pth")
    images.append(torch.randn(1, 3, 304, 32))  # tall enough for the widest atrous rate to matter
    results["image/2"] = images[-1]
    record_outputs("deeplab", lambda image: deeplab(image).values())
    images.pop()
    torch.save(nn.Linear(2, 2), directory / "whole_model.pth")


def record_backbones():
    resnet = randomize_vectors(timm.create_model("resnet18"))
    record_layer_outputs(
        "resnet18", resnet, [resnet.act1, resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
    )

    for size in ("large", "small"):
        net = randomize_vectors(timm.create_model(f"mobilenetv3_{size}_100"))
        layers = (
            [net.blocks[0], *net.blocks[1:3], net.blocks[4]]
            if size == "large"
            else [net.bn1, *net.blocks[:2], net.blocks[3]]
        )
        record_layer_outputs(f"mobilenetv3_{size}", net, [*layers, net.blocks[-1]])

    net = randomize_vectors(timm.create_model("mobilenetv4_conv_small"))
    record_layer_outputs("mobilenetv4_small", net, [net.bn1, *net.blocks[:3], net.blocks[-1]])

    for name, settings in {
        "resnet18": {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]},
        "resnet50": {},
    }.items():
        net = randomize_vectors(
            transformers.ResNetForImageClassification(transformers.ResNetConfig(**settings))
        )
        net.save_pretrained(directory / f"transformers_{name}")
        record_outputs(
            f"transformers_{name}", lambda x, net=net: net(x, output_hidden_states=True).hidden_states[1:]
        )

    net = randomize_vectors(torchvision.models.googlenet(init_weights=False))
    net.maxpool1, net.maxpool2, net.maxpool3 = (nn.MaxPool2d(3, 2, 1) for _ in range(3))
    record_layer_outputs(
        "googlenet", net, [net.conv1, net.conv3, net.inception3b, net.inception4e, net.inception5b]
    )

    net = randomize_vectors(torchvision.models.alexnet())
    net.features[0].padding = (5, 5)
    net.features[2].padding = net.features[5].padding = net.features[12].padding = 1
    record_layer_outputs("alexnet", net, [net.features[1], net.features[4], net.features[11]])
    results["alexnet/image"] = torch.randn(1, 3, 192, 192)
    results["alexnet/fc7"] = net.classifier[:6](net.features(results["alexnet/image"]).flatten(1))

    with torch.device("meta"):
        net = torchvision.models.vgg16()
    net = net.to_empty(device="cpu").eval()
    for tensor in net.parameters():
        bound = (6 / tensor[0].numel()) ** 0.5 if tensor.ndim > 1 else 0.1
        tensor.uniform_(-bound, bound)
    torch.save(net.half().state_dict(), directory / "vgg16.pth")
    results["vgg16/image"] = torch.randn(1, 3, 224, 224)
    results["vgg16/scores"] = net.float()(results["vgg16/image"])


def record_transformer_models():
    config = transformers.Dinov2Config(
        hidden_size=128, num_attention_heads=2, num_hidden_layers=8, image_size=518, initializer_range=0.1
    )
    dino = randomize_vectors(transformers.Dinov2Model(config))
    dino.bfloat16().save_pretrained(directory / "dinov2_bfloat16")
    dino.float().save_pretrained(directory / "dinov2")
    dino.save_pretrained(directory / "dinov2_sharded", max_shard_size="2MB")
    torch.save(dino.state_dict(), directory / "dinov2_in_memory.pth")
    record_outputs(
        "dinov2",
        lambda image: [
            dino.layernorm(tokens)[:, 1:].mT.unflatten(2, (image.shape[2] // 14, -1))
            for tokens in dino(image, output_hidden_states=True).hidden_states[2::2]
        ],
    )

    vit = timm.create_model("vit_small_patch14_dinov2", embed_dim=128, num_heads=2, depth=4)
    torch.save(randomize_vectors(vit).state_dict(), directory / "dinov2_timm.pth")
    results["dinov2_timm/image"] = torch.randn(1, 3, 518, 518)
    results["dinov2_timm/tokens"] = vit.forward_features(results["dinov2_timm/image"])[:, 1:]

    custom = {"hidden_sizes": [8, 16, 24, 32], "num_attention_heads": [1, 2, 3, 4], "depths": [1, 2, 1, 1]}
    custom |= {
        "decoder_hidden_size": 12,
        "mlp_ratios": [2, 2, 3, 3],
        "id2label": {0: "sky", 1: "sea", 2: "sand"},
    }
    for name, settings in (("segformer_b0", {"num_labels": 7}), ("segformer_custom", custom)):
        config = transformers.SegformerConfig(initializer_range=0.1, **settings)
        model = randomize_vectors(transformers.SegformerForSemanticSegmentation(config))
        model.save_pretrained(directory / name)
        record_outputs(
            name,
            lambda x, model=model: [functional.interpolate(model(x).logits, x.shape[2:], mode="bilinear")],
        )
    # The same model under the names that it has in memory, which newer versions of transformers changed.
    config.save_pretrained(directory / "segformer_bin")
    torch.save(model.state_dict(), directory / "segformer_bin" / "pytorch_model.bin")
    settings = {"size": {"height": 96, "width": 96}, "image_mean": [0.5, 0.4, 0.3], "do_reduce_labels": True}
    processor = transformers.SegformerImageProcessor(**settings)
    processor.save_pretrained(directory / "segformer_custom")
    results["photo"] = torch.randint(256, (96, 96, 3), dtype=torch.uint8)
    results["photo/processed"] = processor(results["photo"].numpy(), return_tensors="pt").pixel_values[0]
    transformers.SegformerForImageClassification(transformers.SegformerConfig()).save_pretrained(
        directory / "mit"
    )


def record_layers():
    encoded, values = torch.randn(2, 3, 7, 10).relu().round(), torch.randn(2, 3, 4, 5)  # with many ties
    _, positions = functional.max_pool2d(encoded, 2, ceil_mode=True, return_indices=True)
    unpooled = functional.max_unpool2d(values, positions, 2, output_size=(7, 10))
    results.update({"unpool/encoded": encoded, "unpool/values": values, "unpool": unpooled})
    for align_corners in (False, True):
        small, gradient = values.clone().requires_grad_(), torch.randn(2, 3, 7, 10)
        with torch.enable_grad():
            large = functional.interpolate(small, (7, 10), mode="bilinear", align_corners=align_corners)
            large.backward(gradient)
        results.update(
            {f"resize/{align_corners}/{k}": v for k, v in enumerate([large.detach(), gradient, small.grad])}
        )
    record_parameter_count("unet", smp.Unet("resnet18", encoder_weights=None, classes=21))


record_torchvision_models()
record_backbones()
record_transformer_models()
record_layers()
np.savez(directory / "results.npz", **{name: tensor.numpy() for name, tensor in results.items()})
