"""torchvision, transformers and segmentation-models-pytorch, in channels-last layout."""

import torch
import torchvision
from torch import nn
from torch.nn import functional

from benchmarks.worker import CLASS_COUNT, normalize_images


class FCN8s(nn.Module):
    """FCN-8s, which no library has, on torchvision's VGG-16."""

    def __init__(self):
        super().__init__()
        vgg = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
        dense = [nn.Conv2d(512, 4096, 7, padding=3), nn.ReLU(), nn.Dropout()]
        dense += [nn.Conv2d(4096, 4096, 1), nn.ReLU(), nn.Dropout()]
        for layer in vgg:
            layer.ceil_mode = True
        self.stages = nn.ModuleList([vgg[:17], vgg[17:24], nn.Sequential(*vgg[24:], *dense)])
        self.scores = nn.ModuleList(nn.Conv2d(width, CLASS_COUNT, 1) for width in (256, 512, 4096))
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(CLASS_COUNT, CLASS_COUNT, 2 * s, s, s // 2, groups=CLASS_COUNT)
            for s in (8, 2, 2)
        )

    def forward(self, image):
        x, skips = image, [torch.zeros_like(image[:, :1])]
        for stage, score in zip(self.stages, self.scores, strict=True):
            skips.append(score(x := stage(x)))
        x = skips.pop()
        for upsample, skip in zip(self.upsamplers[::-1], skips[::-1], strict=True):
            x = upsample(x)[..., : skip.shape[2], : skip.shape[3]] + skip
        return x


def build_model(name, aux):
    """Return the module, and a function that maps its output to a list of logits."""
    if name in ("fcn_resnet50", "deeplab_resnet50"):
        constructor = getattr(torchvision.models.segmentation, name.replace("deeplab", "deeplabv3"))
        return constructor(weights_backbone=None, aux_loss=aux), lambda output: list(output.values())
    if name == "fcn8s_vgg16":
        return FCN8s(), lambda output: [output]
    if name == "unet_resnet18":
        import segmentation_models_pytorch as smp

        return smp.Unet("resnet18", encoder_weights=None, classes=CLASS_COUNT), lambda output: [output]
    import transformers

    config = transformers.SegformerConfig(num_labels=CLASS_COUNT)
    return transformers.SegformerForSemanticSegmentation(config), lambda output: [output.logits]


def create_forward(name, aux):
    module, extract_logits = build_model(name, aux)
    module.to(memory_format=torch.channels_last)

    def compute_logits(images):
        x, size = (
            torch.from_numpy(normalize_images(images)).to(memory_format=torch.channels_last),
            images.shape[1:3],
        )
        outputs = extract_logits(module(x))
        return [
            y if y.shape[2:] == size else functional.interpolate(y, size, mode="bilinear") for y in outputs
        ]

    return module, compute_logits


def create_predictor(name):
    module, compute_logits = create_forward(name, aux=False)
    module.eval()
    return torch.inference_mode()(lambda images: [y.argmax(1).numpy() for y in compute_logits(images)])


def create_train_step(name):
    module, compute_logits = create_forward(name, aux=True)
    optimizer = torch.optim.SGD(module.parameters(), 1e-9, momentum=0.9, weight_decay=1e-4)

    def run_step(images, labels):
        optimizer.zero_grad()
        target = torch.from_numpy(labels).long()
        sum(functional.cross_entropy(y, target, ignore_index=-1) for y in compute_logits(images)).backward()
        optimizer.step()

    return run_step
