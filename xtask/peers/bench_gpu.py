"""PyTorch's side of the GPU benchmarks. It prints seconds per call, as JSON.

Usage: bench_gpu.py update
       bench_gpu.py step|compile|predict centernet|dfine-s|rtdetrv2-r18 bf16|f32 IMAGES WIDTH HEIGHT

It needs only torch, torchvision and scipy. CenterNet's step never waits for the GPU, and its
targets are drawn beforehand, whereas railkit draws them in every step. Only CenterNet is compiled,
and only the other two predict.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torch_rtdetr
import torchvision
from torch import nn
from torch_set_loss import SetLoss, corners

DEVICE = torch.device(os.environ.get("RAILKIT_BENCH_DEVICE", "cuda"))
ROUND_SECONDS = 0.25
STRIDE, NECK, CLASSES, BOXES = 4, 64, 3, 14
Work = tuple[Callable[[], None], list[torch.Tensor]]


def seconds_per_call(call: Callable[[], None]) -> float:
    """The median over five rounds, after one to warm up."""
    rounds = []
    for _ in range(3):
        call()
    for _ in range(6):
        started, calls = time.perf_counter(), 0
        while time.perf_counter() - started < ROUND_SECONDS:
            call()
            calls += 1
        torch.get_device_module(DEVICE).synchronize()
        rounds.append((time.perf_counter() - started) / calls)
    return statistics.median(rounds[1:])


def clipped_adamw(parameters: list[torch.Tensor]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(parameters, 1e-6, weight_decay=0.05, fused=True)

    def step() -> None:
        nn.utils.clip_grad_norm_(parameters, 0.1, foreach=True)
        optimizer.step()

    return step


def update() -> Work:
    parameters = [p.detach() for p in torchvision.models.resnet50().to(DEVICE).parameters()]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    averages, optimise = [p.clone() for p in parameters], clipped_adamw(parameters)

    def call() -> None:
        optimise()
        torch._foreach_lerp_(averages, parameters, 1e-4)

    return call, parameters


class CenterNet(nn.Module):
    """The network of torch_centernet.py at any size, without timm's download or pycocotools."""

    def __init__(self) -> None:
        super().__init__()
        net, unit = torchvision.models.resnet18(), torchvision.ops.Conv2dNormActivation
        first = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool, net.layer1)
        self.stages = nn.ModuleList([first, net.layer2, net.layer3, net.layer4])
        self.lateral = nn.ModuleList(unit(64 << level, NECK, 1) for level in range(4))
        self.smooth = nn.ModuleList(unit(NECK, NECK, 3) for _ in range(3))
        self.tower = unit(NECK, NECK, 3)
        self.heads = nn.Conv2d(NECK, CLASSES + 4, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = []
        for stage, lateral in zip(self.stages, self.lateral, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        x = levels.pop()
        for smooth in self.smooth:
            # Autocast would widen the upsampling to f32.
            with torch.autocast(DEVICE.type, enabled=False):
                x = levels.pop() + F.interpolate(x, scale_factor=2.0)
            x = smooth(x)
        return self.heads(self.tower(x))


def uploader(images: int, width: int, height: int) -> Callable[[], torch.Tensor]:
    """Sends the same pixels again and again, beside the kernels that still run."""
    pixels = torch.randint(256, (images, height, width, 3), dtype=torch.uint8)
    if DEVICE.type != "cuda":
        return lambda: pixels
    pixels, stream = pixels.pin_memory(), torch.cuda.Stream()

    def upload() -> torch.Tensor:
        with torch.cuda.stream(stream):
            batch = pixels.to(DEVICE, non_blocking=True)
        torch.cuda.current_stream().wait_stream(stream)
        batch.record_stream(torch.cuda.current_stream())
        return batch

    return upload


def normalised(batch: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return ((batch.to(dtype) - 127.5) / 74).permute(0, 3, 1, 2)


def autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def placed(model: Any) -> Any:
    return model.to(DEVICE, memory_format=torch.channels_last)


def training(model: nn.Module, loss: Callable[[], torch.Tensor]) -> Work:
    parameters: list[torch.Tensor] = list(model.parameters())
    optimise = clipped_adamw(parameters)

    def call() -> None:
        model.zero_grad()
        loss().backward()
        optimise()

    return call, parameters


def centernet(dtype: torch.dtype, images: int, width: int, height: int, compiled: bool) -> Work:
    model, upload = placed(CenterNet()), uploader(images, width, height)
    with DEVICE:
        heat = torch.rand(images, height // STRIDE, width // STRIDE, CLASSES) ** 8
        heat.view(images, -1)[:, :BOXES] = 1
        near = torch.randperm(heat.numel() // CLASSES)[: 25 * BOXES * images]
        wanted, weight = 10 + 30 * torch.rand(len(near), 4), torch.rand(len(near))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        with autocast(dtype):
            outputs = model(normalised(batch, dtype)).permute(0, 2, 3, 1).float()
        logits, sides = outputs[..., :CLASSES], 16 * outputs.flatten(0, 2)[near, CLASSES:].exp()
        p, centre = logits.sigmoid(), heat == 1
        miss = (1 - heat) ** 4 * p**2 * F.logsigmoid(-logits)
        focal = -torch.where(centre, (1 - p) ** 2 * F.logsigmoid(logits), miss).sum() / centre.sum()
        boxes = torch.stack([sides, wanted, sides.minimum(wanted), sides.maximum(wanted)])
        own, theirs, both, hull = (boxes[..., 0] + boxes[..., 2]) * (boxes[..., 1] + boxes[..., 3])
        union = own + theirs - both
        return focal + 5 * ((2 - both / union - union / hull) * weight).sum() / weight.sum()

    forward: Any = torch.compile(loss, mode="reduce-overhead") if compiled else loss
    return training(model, lambda: forward(upload()))


def transformer_step(model: Any, dtype: torch.dtype, images: int, width: int, height: int) -> Work:
    upload = uploader(images, width, height)
    with DEVICE:
        sizes = (50 / torch.tensor([width, height])).expand(images, BOXES, 2)
        boxes = torch.cat([0.8 * torch.rand_like(sizes) + sizes / 2, sizes], -1)
        labels = (torch.arange(BOXES) % 3).repeat(images, 1)
    criterion = SetLoss(labels, boxes, model.bins, min(torch_rtdetr.QUERIES, len(model.anchors)))

    def loss() -> torch.Tensor:
        with autocast(dtype):
            heads = model(normalised(upload(), dtype), criterion.noisy())
        return criterion(heads)

    return training(model, loss)


def prediction(model: Any, dtype: torch.dtype, images: int, width: int, height: int) -> Work:
    """From pixels on the host to detections on the host. The weights are folded and converted."""
    parameters, upload = list(model.parameters()), uploader(images, width, height)
    model.fold()
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            placed(layer).to(dtype)

    @torch.inference_mode()
    def call() -> None:
        with autocast(dtype):
            logits, boxes = model(normalised(upload(), dtype)).decoder[-1]
        best, pairs = logits.flatten(1).float().topk(torch_rtdetr.QUERIES)
        rows, labels = pairs // torch_rtdetr.CLASSES, pairs % torch_rtdetr.CLASSES
        found = corners(boxes.take_along_dim(rows[..., None], 1))
        torch.cat([found, torch.stack([best.sigmoid(), labels], -1)], -1).cpu()

    return call, parameters


def chosen(work: str, name: str, precision: str, *sizes: str) -> Work:
    dtype = {"bf16": torch.bfloat16, "f32": torch.float32}[precision]
    images, width, height = map(int, sizes)
    if name == "centernet":
        return centernet(dtype, images, width, height, compiled=work == "compile")
    model = placed(torch_rtdetr.Detector(name == "dfine-s", width, height))
    return {"step": transformer_step, "predict": prediction}[work](
        model, dtype, images, width, height
    )


def main() -> None:
    torch.backends.cudnn.benchmark = True
    call, parameters = update() if sys.argv[1] == "update" else chosen(*sys.argv[1:])
    count = sum(parameter.numel() for parameter in parameters)
    print(json.dumps({"seconds": seconds_per_call(call), "parameters": count}))


if __name__ == "__main__":
    main()
