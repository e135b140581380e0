"""PyTorch's side of the GPU benchmarks. It prints seconds per call, as JSON.

Usage: bench_gpu.py update, or bench_gpu.py step|compile bf16|f32 IMAGES WIDTH HEIGHT

It needs only torch and torchvision. The step never waits for the GPU, and its targets are drawn
beforehand, whereas railkit draws them in every step.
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
import torchvision
from torch import nn

DEVICE = torch.device(os.environ.get("RAILKIT_BENCH_DEVICE", "cuda"))
CALLS = int(os.environ.get("RAILKIT_BENCH_CALLS", "70"))
STRIDE, NECK, CLASSES, BOXES = 4, 64, 3, 14


def seconds_per_call(call: Callable[[], None]) -> float:
    """The median over five rounds, after one to warm up."""
    rounds = []
    for _ in range(6):
        started = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.get_device_module(DEVICE).synchronize()
        rounds.append((time.perf_counter() - started) / CALLS)
    return statistics.median(rounds[1:])


def clipped_adamw(parameters: list[torch.Tensor]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(parameters, 1e-6, weight_decay=0.05, fused=True)

    def step() -> None:
        nn.utils.clip_grad_norm_(parameters, 0.1, foreach=True)
        optimizer.step()

    return step


def update() -> tuple[Callable[[], None], list[torch.Tensor]]:
    parameters = [p.detach() for p in torchvision.models.resnet50().to(DEVICE).parameters()]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    averages, optimise = [p.clone() for p in parameters], clipped_adamw(parameters)

    def call() -> None:
        optimise()
        torch._foreach_lerp_(averages, parameters, 1e-4)

    return call, parameters


class Detector(nn.Module):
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


def step(
    dtype: torch.dtype, images: int, width: int, height: int, compiled: bool
) -> tuple[Callable[[], None], list[torch.Tensor]]:
    torch.backends.cudnn.benchmark = True
    model = Detector().to(DEVICE)
    model.to(memory_format=torch.channels_last)
    pixels = torch.randint(256, (images, height, width, 3), dtype=torch.uint8)
    pixels = pixels.pin_memory() if DEVICE.type == "cuda" else pixels
    with DEVICE:
        heat = torch.rand(images, height // STRIDE, width // STRIDE, CLASSES) ** 8
        heat.view(images, -1)[:, :BOXES] = 1
        near = torch.randperm(heat.numel() // CLASSES)[: 25 * BOXES * images]
        wanted, weight = 10 + 30 * torch.rand(len(near), 4), torch.rand(len(near))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        batch = ((batch.to(dtype) - 127.5) / 74).permute(0, 3, 1, 2)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            outputs = model(batch).permute(0, 2, 3, 1).float()
        logits, sides = outputs[..., :CLASSES], 16 * outputs.flatten(0, 2)[near, CLASSES:].exp()
        p, centre = logits.sigmoid(), heat == 1
        miss = (1 - heat) ** 4 * p**2 * F.logsigmoid(-logits)
        focal = -torch.where(centre, (1 - p) ** 2 * F.logsigmoid(logits), miss).sum() / centre.sum()
        boxes = torch.stack([sides, wanted, sides.minimum(wanted), sides.maximum(wanted)])
        own, theirs, both, hull = (boxes[..., 0] + boxes[..., 2]) * (boxes[..., 1] + boxes[..., 3])
        union = own + theirs - both
        return focal + 5 * ((2 - both / union - union / hull) * weight).sum() / weight.sum()

    forward: Any = torch.compile(loss, mode="reduce-overhead") if compiled else loss
    parameters: list[torch.Tensor] = list(model.parameters())
    optimise = clipped_adamw(parameters)
    uploads = torch.cuda.Stream() if DEVICE.type == "cuda" else None

    def call() -> None:
        model.zero_grad()
        with torch.cuda.stream(uploads):
            batch = pixels.to(DEVICE, non_blocking=True)
        if uploads is not None:
            torch.cuda.current_stream().wait_stream(uploads)
            batch.record_stream(torch.cuda.current_stream())
        forward(batch).backward()
        optimise()

    return call, parameters


def main() -> None:
    if sys.argv[1] == "update":
        call, parameters = update()
    else:
        dtype = {"bf16": torch.bfloat16, "f32": torch.float32}[sys.argv[2]]
        images, width, height = map(int, sys.argv[3:])
        call, parameters = step(dtype, images, width, height, sys.argv[1] == "compile")
    count = sum(parameter.numel() for parameter in parameters)
    print(json.dumps({"seconds": seconds_per_call(call), "parameters": count}))


if __name__ == "__main__":
    main()
