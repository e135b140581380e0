"""Clip + AdamW + EMA on ResNet-50's shapes.

Usage: bench_update.py resnet50 foreach|folded
"""

import json
import sys
from collections.abc import Callable

import torch
import torchvision
from timing import timed

MAX_NORM = 0.1
EMA_DECAY = 0.9999


def make_step(shapes: list[torch.Size], clip_in_optimizer: bool) -> Callable[[], None]:
    parameters = [torch.randn(shape) * 0.05 for shape in shapes]
    gradients = [torch.randn(shape) * 0.05 for shape in shapes]
    averages = [parameter.clone() for parameter in parameters]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, weight_decay=0.05, fused=True)

    def step() -> None:
        if clip_in_optimizer:
            # The fused step divides by `grad_scale`, which spares clipping its own pass, and BLAS
            # sums squares faster than `norm` does.
            flat = [gradient.view(-1) for gradient in gradients]
            norm = torch.stack([values.dot(values) for values in flat]).sum().sqrt()
            vars(optimizer)["grad_scale"] = ((norm + 1e-6) / MAX_NORM).clamp(min=1.0)
        else:
            torch.nn.utils.clip_grad_norm_(parameters, MAX_NORM, foreach=True)
        optimizer.step()
        torch._foreach_lerp_(averages, parameters, 1 - EMA_DECAY)

    return step


def main() -> None:
    with torch.device("meta"):
        model = torchvision.models.get_model(sys.argv[1])
    shapes = [parameter.shape for parameter in model.parameters()]
    fold = sys.argv[2] == "folded"
    name = "clip folded into fused AdamW" if fold else "fused AdamW, foreach clip and EMA"
    print(json.dumps({name: timed(make_step(shapes, fold), 30, warm_up=5)}))


if __name__ == "__main__":
    main()
