"""D-FINE-N and RT-DETRv2-R18 in transformers and ONNX Runtime, as in trainer/models/benches.

Usage: bench_rtdetr.py MODEL/train|MODEL/train-bf16 channels-last|contiguous|compiled
       bench_rtdetr.py MODEL/predict railkit|transformers

For prediction, the variant says who exports the model. The settings are those of bench_models.py,
and RAILKIT_BENCH_SIZE and RAILKIT_BENCH_BOXES for training.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from bench_models import THREADS, batch_size, training
from timing import timed
from torch.nn.utils.fusion import fuse_conv_bn_eval

FOLDERS = {"dfine-n": "dfine_n", "rtdetrv2-r18": "rtdetrv2_r18vd"}
SIDE = 640


def untrained(name: str) -> Any:
    folder = Path(os.environ["RAILKIT_SHARED"]) / "corpus/detr/hf" / FOLDERS[name]
    config = transformers.AutoConfig.from_pretrained(folder, freeze_backbone_batch_norms=False)
    torch.manual_seed(0)
    library: Any = transformers
    return library.AutoModelForObjectDetection.from_config(config)


def training_step(model: Any, bf16: bool, variant: str) -> Callable[[], None]:
    side = int(os.environ.get("RAILKIT_BENCH_SIZE", "320"))
    count = int(os.environ.get("RAILKIT_BENCH_BOXES", "7"))
    images = torch.randn(batch_size(8), 3, side, side)
    if variant != "contiguous":
        model.to(memory_format=torch.channels_last)
        images = images.contiguous(memory_format=torch.channels_last)
    if variant == "compiled":
        # The parts whose shapes stay the same from batch to batch, and that hold most of the work.
        model.model.backbone.compile()
        model.model.encoder.compile()
    sizes = torch.full((count, 2), 50 / side)
    labels = [
        {
            "class_labels": torch.arange(count) % 3,
            "boxes": torch.cat([sizes / 2 + torch.rand(count, 2) * (1 - sizes), sizes], 1),
        }
        for _ in images
    ]
    trained = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-6, weight_decay=0.05, fused=True)
    values = [value for value in model.state_dict().values() if value.is_floating_point()]
    averages = [value.clone() for value in values]

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = model(images, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 0.1)
        optimizer.step()
        torch._foreach_lerp_(averages, values, 1e-4)

    return step


@torch.no_grad()
def fold_branches(block: Any) -> None:
    """A RepVGG block as one convolution. ONNX Runtime folds the plain norms by itself."""
    wide, narrow = (fuse_conv_bn_eval(it.conv, it.norm) for it in (block.conv1, block.conv2))
    wide.weight[:, :, 1:2, 1:2] += narrow.weight
    wide.bias += narrow.bias
    block.forward = torch.nn.Sequential(wide.requires_grad_(False), block.activation).forward


class Outputs(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(images)
        return outputs.logits, outputs.pred_boxes


def export(model: Any, path: Path) -> None:
    for module in list(model.eval().modules()):
        if type(module).__name__.endswith("RepVggBlock"):
            fold_branches(module)
    example = (torch.rand(1, 3, SIDE, SIDE),)
    torch.onnx.export(Outputs(model).eval(), example, path, input_names=["images"], dynamo=False)


def prediction(name: str, exporter: str) -> list[float]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder:
        path = Path(os.environ["RAILKIT_BENCH_EXPORT"])
        if exporter == "transformers":
            path = Path(folder) / "model.onnx"
            export(untrained(name), path)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {"images": np.random.default_rng(0).random((1, 3, SIDE, SIDE), np.float32)}
    return timed(lambda: session.run(None, inputs), 20, warm_up=5)


def main() -> None:
    torch.set_num_threads(THREADS)
    (name, _, work), variant = sys.argv[1].partition("/"), sys.argv[2]
    if work == "predict":
        times = {f"ONNX Runtime, exported by {variant}": prediction(name, variant)}
    else:
        step = training_step(untrained(name), work.endswith("bf16"), variant)
        times = {f"transformers, {variant}": training(step, variant, 4)}
    print(json.dumps(times))


if __name__ == "__main__":
    main()
