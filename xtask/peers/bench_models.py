"""Whole training steps in PyTorch, and the prediction of one image in ONNX Runtime.

Usage: bench_models.py resnet18-f32|resnet18-bf16|mobilenetv2-f32|mobilenetv2-bf16 VARIANT
       bench_models.py predict

VARIANT is channels-last or compiled.

RAILKIT_BENCH_BATCH and RAILKIT_BENCH_THREADS change the batch size and the threads, and
RAILKIT_BENCH_COMPILE=0 leaves out torch.compile, whose first use takes minutes.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from timing import timed

THREADS = int(os.environ.get("RAILKIT_BENCH_THREADS", "0")) or torch.get_num_threads()


def batch_size(default: int) -> int:
    return int(os.environ.get("RAILKIT_BENCH_BATCH", default))


def training_step(name: str, bf16: bool, compiled: bool) -> Callable[[], None]:
    models = torchvision.models
    model = models.resnet18() if name == "resnet18" else models.mobilenet_v2(dropout=0.0)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6, weight_decay=0.05, fused=True)
    images = torch.randn(batch_size(8), 3, 224, 224).contiguous(memory_format=torch.channels_last)
    labels = torch.arange(len(images)) % 1000

    def loss() -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            return F.cross_entropy(model(images), labels)

    forward = torch.compile(loss) if compiled else loss

    def step() -> None:
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()

    return step


def training(step: Callable[[], None], variant: str, calls: int) -> list[float]:
    """No times if the variant is `compiled`, and that is turned off or does not work."""
    if variant == "compiled" and os.environ.get("RAILKIT_BENCH_COMPILE") == "0":
        return []
    try:
        return timed(step, calls, warm_up=calls // 4)
    except torch._dynamo.exc.TorchDynamoException as error:
        print(f"torch.compile does not run here: {error}", file=sys.stderr)
        return []


def prediction() -> dict[str, list[float]]:
    """The peer runs only the network; railkit also normalises the pixels and decodes the peaks."""
    import onnxruntime
    from torch_centernet import HEIGHT, WIDTH, CenterNet

    images = torch.randn(batch_size(1), 3, HEIGHT, WIDTH)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "centernet.onnx"
        torch.onnx.export(CenterNet().eval(), (images,), path, input_names=["images"], dynamo=False)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {"images": images.numpy()}
    return {"ONNX Runtime": timed(lambda: session.run(None, inputs), 100, warm_up=25)}


def main() -> None:
    torch.set_num_threads(THREADS)
    name, _, precision = sys.argv[1].partition("-")
    if name == "predict":
        print(json.dumps(prediction()))
        return
    variant = sys.argv[2]
    step = training_step(name, precision == "bf16", variant == "compiled")
    print(json.dumps({f"PyTorch, {variant}": training(step, variant, 12)}))


if __name__ == "__main__":
    main()
