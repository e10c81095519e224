"""torchvision's FCN-ResNet-50 on a GPU, for ``benchmarks.gpu``."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils import data
from torchvision import tv_tensors
from torchvision.io import ImageReadMode, decode_image
from torchvision.models.segmentation import fcn_resnet50
from torchvision.transforms import v2

from benchmarks.gpu import BASE_SIZE, BATCH_SIZE, CROP_SIZE, TIMED_STEPS, VOC, WARMUP_STEPS, measure_latency

CORE_COUNT = len(os.sched_getaffinity(0))


class Crops(data.Dataset):
    def __init__(self):
        self.names = (VOC / "ImageSets/Segmentation/train.txt").read_text().split()
        self.transform = v2.Compose(
            [
                v2.ScaleJitter((BASE_SIZE, BASE_SIZE), (0.5, 2.0)),
                v2.RandomCrop(CROP_SIZE, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
                v2.RandomHorizontalFlip(),
            ]
        )

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        image = decode_image(VOC / f"JPEGImages/{self.names[index]}.jpg", ImageReadMode.RGB)
        mask = np.array(Image.open(VOC / f"SegmentationClass/{self.names[index]}.png"))
        pair = self.transform(tv_tensors.Image(image), tv_tensors.Mask(mask))
        return tuple(tensor.as_subclass(torch.Tensor) for tensor in pair)


def create_normalizer(dtype, memory_format):
    mean, std = (
        torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device="cuda")[..., None, None] * 255
    )
    return lambda images: ((images.cuda(non_blocking=True) - mean) / std).to(
        dtype, memory_format=memory_format
    )


def measure_training(variant):
    """Return images a second. Batches are uploaded as uint8, cuDNN is tuned and the optimiser is fused."""
    torch.backends.cudnn.benchmark = True
    memory_format = torch.channels_last if "channels last" in variant else torch.contiguous_format
    model = fcn_resnet50(weights_backbone=None, aux_loss=True).cuda().to(memory_format=memory_format)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.9, weight_decay=1e-4, fused=True)
    normalize, dataset = create_normalizer(torch.float32, memory_format), Crops()

    def compute_loss(images, labels):
        with torch.autocast("cuda", torch.bfloat16, enabled="bfloat16" in variant):
            outputs = model(images)
            main, aux = (
                torch.nn.functional.cross_entropy(outputs[name], labels, ignore_index=255)
                for name in ("out", "aux")
            )
        return main + 0.5 * aux

    compute_loss = torch.compile(compute_loss) if "compiled" in variant else compute_loss
    sampler = data.RandomSampler(dataset, True, (WARMUP_STEPS + TIMED_STEPS) * BATCH_SIZE)
    loader = data.DataLoader(dataset, BATCH_SIZE, sampler=sampler, num_workers=CORE_COUNT, pin_memory=True)
    for step, (images, labels) in enumerate(loader, 1):
        optimizer.zero_grad()
        compute_loss(normalize(images), labels.cuda(non_blocking=True).long()).backward()
        optimizer.step()
        if step in (WARMUP_STEPS, WARMUP_STEPS + TIMED_STEPS):
            torch.cuda.synchronize()
            if step == WARMUP_STEPS:
                start_time = time.perf_counter()
            seconds = time.perf_counter() - start_time
    return TIMED_STEPS * BATCH_SIZE / seconds


@torch.inference_mode()
def measure_prediction(input_directory):
    """Return the latency and the seconds for a directory, with threads that decode and encode the files."""
    model = (
        fcn_resnet50(weights_backbone=None)
        .eval()
        .to("cuda", torch.float16, memory_format=torch.channels_last)
    )
    normalize = create_normalizer(torch.float16, torch.channels_last)

    def predict(image):
        return (
            model(normalize(torch.from_numpy(image).permute(2, 0, 1)[None]))["out"][0]
            .argmax(0)
            .byte()
            .cpu()
            .numpy()
        )

    def read(path):
        return np.array(Image.open(path).convert("RGB"))

    def write(labels, path):
        Image.fromarray(labels).save(path, compress_level=3)

    latency, paths = measure_latency(predict), sorted(Path(input_directory).iterdir())
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        with ThreadPoolExecutor(CORE_COUNT // 2) as readers, ThreadPoolExecutor(CORE_COUNT // 2) as writers:
            writes = [
                writers.submit(write, predict(image), Path(directory, f"{path.stem}.png"))
                for path, image in zip(paths, readers.map(read, paths), strict=True)
            ]
            for future in writes:
                future.result()
        return latency, time.perf_counter() - start_time
