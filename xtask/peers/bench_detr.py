"""The published DETR in transformers, doing the work of trainer/cli/benches/detr.rs.

Usage: bench_detr.py predict|train channels-last|contiguous
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from timing import timed

MODEL, STEPS = "facebook/detr-resnet-50", 4


def predictions(model: Any, processor: Any, photos: list[Path]) -> list[Callable[[], None]]:
    @torch.inference_mode()
    def predict(photo: Path) -> None:
        image = Image.open(photo).convert("RGB")
        outputs = model(**processor(image, return_tensors="pt"))
        processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])

    return [partial(predict, photo) for photo in photos]


def steps(model: Any, processor: Any, photos: list[Path]) -> list[Callable[[], None]]:
    batch = processor(
        [Image.open(photo).convert("RGB") for photo in photos[:2]], return_tensors="pt"
    )
    classes = torch.arange(1, 8)
    labels = [
        {"class_labels": classes, "boxes": classes[:, None] * torch.tensor([1, 1, 2, 2]) / 16}
    ]
    trained = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-6, weight_decay=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        model(**batch, labels=2 * labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 0.1)
        optimizer.step()

    return [step] * STEPS


def main() -> None:
    photos = sorted((Path(os.environ["RAILKIT_SHARED"]) / "data/coco-photos/images").iterdir())
    model: Any = transformers.DetrForObjectDetection.from_pretrained(MODEL)
    processor = transformers.DetrImageProcessor.from_pretrained(MODEL)
    work = predictions if sys.argv[1] == "predict" else steps
    if sys.argv[2] == "channels-last":
        model.to(memory_format=torch.channels_last)
    first, *others = work(model, processor, photos)
    seconds = timed(first, 1, warm_up=1) + [timed(call, 1)[0] for call in others]
    print(json.dumps({f"transformers, {sys.argv[2]}": seconds}))


if __name__ == "__main__":
    main()
