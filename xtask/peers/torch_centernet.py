"""The PyTorch baseline for time to accuracy: CenterNet on ResNet-18, fine-tuned on BCCD.

Usage: torch_centernet.py BCCD_DIR [EPOCHS] [f32|bf16] [--compile]
Prints one JSON line per evaluation; `seconds` counts training only, after one warm-up pass.
"""

import argparse
import contextlib
import functools
import io
import json
import math
import random
import time
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision.io import decode_image
from torchvision.ops import generalized_box_iou_loss

WIDTH, HEIGHT, STRIDE, NECK, CLASSES, BATCH = 320, 256, 4, 64, 3, 8
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
GRID_Y, GRID_X = torch.meshgrid(
    (torch.arange(HEIGHT // STRIDE) + 0.5) * STRIDE,
    (torch.arange(WIDTH // STRIDE) + 0.5) * STRIDE,
    indexing="ij",
)


def block(inputs: int, outputs: int, kernel: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CenterNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = [stage for stage in (1, 2, 3, 4) if 2 << stage >= STRIDE]
        self.backbone = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=stages
        )
        self.lateral = nn.ModuleList(block(32 << stage, NECK, 1) for stage in stages)
        self.smooth = nn.ModuleList(block(NECK, NECK, 3) for _ in stages[1:])
        self.tower = block(NECK, NECK, 3)
        self.heat = nn.Conv2d(NECK, CLASSES, 1)
        self.sides = nn.Conv2d(NECK, 4, 1)
        assert self.heat.bias is not None
        nn.init.constant_(self.heat.bias, -4.0)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        levels = [lateral(x) for lateral, x in zip(self.lateral, self.backbone(images))]
        x = levels.pop()
        for smooth in self.smooth:
            x = smooth(levels.pop() + F.interpolate(x, scale_factor=2.0))
        x = self.tower(x)
        left, top, right, bottom = (4 * STRIDE * self.sides(x).float().exp()).unbind(1)
        boxes = torch.stack([GRID_X - left, GRID_Y - top, GRID_X + right, GRID_Y + bottom], -1)
        return self.heat(x).float(), boxes


@functools.cache
def resized(file: Path) -> torch.Tensor:
    """Kept as bytes after the first epoch, as railkit's loader keeps them."""
    image = decode_image(str(file), mode="RGB")
    return F.interpolate(image[None], (HEIGHT, WIDTH), mode="bilinear", antialias=True)[0]


def load(root: Path, coco: COCO, image_id: int) -> tuple[torch.Tensor, torch.Tensor, list[int]]:
    info = coco.imgs[image_id]
    image = resized(root / "JPEGImages" / info["file_name"])
    kept = [a for a in coco.imgToAnns[image_id] if a["area"] > 0]
    boxes = torch.tensor([a["bbox"] for a in kept], dtype=torch.float32)
    boxes[:, 2:] += boxes[:, :2]
    boxes *= torch.tensor([WIDTH / info["width"], HEIGHT / info["height"]] * 2)
    return (image / 255 - MEAN) / STD, boxes, [a["category_id"] - 1 for a in kept]


def training_sample(root: Path, coco: COCO, image_id: int) -> tuple[torch.Tensor, ...]:
    """Random flips, then an elliptic Gaussian per box that also weights its regression."""
    image, boxes, labels = load(root, coco, image_id)
    for axis, size in ((0, WIDTH), (1, HEIGHT)):
        if random.random() < 0.5:
            image = image.flip(2 - axis)
            boxes[:, [axis, axis + 2]] = size - boxes[:, [axis + 2, axis]]
    heat = torch.zeros(CLASSES, *GRID_X.shape)
    target, weight = torch.zeros(*GRID_X.shape, 4), torch.zeros(GRID_X.shape)
    for i in (boxes[:, 2:] - boxes[:, :2]).prod(1).argsort(descending=True).tolist():
        x0, y0, x1, y1 = boxes[i].tolist()
        cx, cy = (((a + b) // (2 * STRIDE) + 0.5) * STRIDE for a, b in ((x0, x1), (y0, y1)))
        dx, dy = (GRID_X - cx) / (0.09 * (x1 - x0)), (GRID_Y - cy) / (0.09 * (y1 - y0))
        peak = torch.exp(-(dx**2 + dy**2) / 2)
        heat[labels[i]] = torch.maximum(heat[labels[i]], peak)
        near = peak > 0.05
        target[near], weight[near] = boxes[i], peak[near] / peak[near].sum()
    return image, heat, target, weight


def loss(
    logits: torch.Tensor,
    boxes: torch.Tensor,
    heat: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor,
) -> torch.Tensor:
    p, centre, near = logits.sigmoid(), heat == 1, weight > 0
    hit = (1 - p) ** 2 * F.logsigmoid(logits)
    miss = (1 - heat) ** 4 * p**2 * F.logsigmoid(-logits)
    focal = -torch.where(centre, hit, miss).sum() / centre.sum()
    giou = generalized_box_iou_loss(boxes[near], target[near])
    return focal + 5 * (giou * weight[near]).sum() / weight.sum()


@torch.no_grad()
def evaluate(model: nn.Module, root: Path, coco: COCO) -> dict[str, float]:
    model.eval()
    results = []
    for image_id, info in coco.imgs.items():
        logits, boxes = model(load(root, coco, image_id)[0][None])
        heat = logits.sigmoid()
        scores, cells = (heat * (heat == F.max_pool2d(heat, 3, 1, 1))).flatten().topk(100)
        scale = torch.tensor([info["width"] / WIDTH, info["height"] / HEIGHT] * 2)
        for score, cell in zip(scores.tolist(), cells.tolist()):
            label, at = divmod(cell, GRID_X.numel())
            x0, y0, x1, y1 = (boxes.view(-1, 4)[at] * scale).tolist()
            bbox = [x0, y0, x1 - x0, y1 - y0]
            results.append(dict(image_id=image_id, category_id=label + 1, bbox=bbox, score=score))
    model.train()
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(coco, coco.loadRes(results), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return {"ap": round(scorer.stats[0], 4), "ap50": round(scorer.stats[1], 4)}


def main(root: Path, epochs: int, bf16: bool, compiled: bool) -> None:
    random.seed(0)
    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()):
        splits = {name: COCO(root / f"{name}.json") for name in ("train", "val")}
    model = CenterNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=0.05, fused=True)
    ids = list(splits["train"].imgs)
    per_epoch = len(ids) // BATCH
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda t: min(1, (t + 1) / 25) * (1 + math.cos(math.pi * t / (epochs * per_epoch))) / 2,
    )
    forward = torch.compile(model) if compiled else model

    def backward(chosen: list[int]) -> None:
        samples = [training_sample(root, splits["train"], i) for i in chosen]
        images, heat, target, weight = map(torch.stack, zip(*samples))
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            logits, boxes = forward(images.contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        loss(logits, boxes, heat, target, weight).backward()

    backward(ids[:BATCH])
    seconds = 0.0
    for epoch in range(1, epochs + 1):
        started = time.perf_counter()
        random.shuffle(ids)
        for step in range(per_epoch):
            backward(ids[step * BATCH : (step + 1) * BATCH])
            nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            optimizer.step()
            schedule.step()
        seconds += time.perf_counter() - started
        if epoch == epochs or epoch % 4 == 0:
            row = {"epoch": epoch, "seconds": round(seconds, 1), "split": "val"}
            print(json.dumps(row | evaluate(model, root, splits["val"])), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("epochs", type=int, nargs="?", default=12)
    parser.add_argument("precision", choices=["f32", "bf16"], nargs="?", default="f32")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    main(args.root, args.epochs, args.precision == "bf16", args.compile)
