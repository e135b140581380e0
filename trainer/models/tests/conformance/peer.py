"""What PyTorch, ONNX Runtime and OpenCV make of the files in FOLDER, as FOLDER/peer.safetensors.

Usage: peer.py pytorch|onnx|opencv FOLDER SHARED
Tensors of four axes are written channels-last, as railkit holds them.
"""

import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from safetensors.numpy import load_file, save_file

Results = dict[str, np.ndarray]


def channels_last(values: np.ndarray) -> np.ndarray:
    moved = values.transpose(0, 2, 3, 1) if values.ndim == 4 else values
    return moved.astype(np.float32, order="C")


def step(name: str, model: Any, loss: Callable[[Any, Any], Any]) -> Results:
    """The loss, gradients and statistics in f64, and how far the gradients are from that in f32."""
    import torch

    exact = copy.deepcopy(model).double()
    value = loss(exact, torch.float64)
    value.backward()
    loss(model, torch.float32).backward()
    tensors = {key: parameter.grad for key, parameter in exact.named_parameters()}
    distances = {
        key: float((parameter.grad - tensors[key]).norm() / tensors[key].norm())
        for key, parameter in model.named_parameters()
    }
    median = np.nanmedian(list(distances.values()))
    tensors |= dict(exact.named_buffers()) | {"loss": value.detach()}
    results = {f"{name}/{key}": channels_last(tensor.numpy()) for key, tensor in tensors.items()}
    return results | {
        f"f32 {name}/{key}": np.array([distance, median], np.float32)
        for key, distance in distances.items()
    }


def pytorch(folder: Path, shared: Path) -> tuple[Results, dict[str, str]]:
    import timm
    import torch
    import torch.nn.functional as F
    import torchvision
    from huggingface_hub import hf_hub_download
    from pycocotools.coco import COCO
    from safetensors.torch import load_file as load_state

    sys.path.insert(0, str(shared / "peers"))
    import torch_centernet as baseline

    def ours(name: str, model: Any) -> Any:
        model.load_state_dict(load_state(folder / f"{name}.safetensors"), strict=True)
        return model

    root = shared / "data/bccd"
    coco = COCO(root / "train.json")
    ids = list(coco.imgs)[:2]
    with mock.patch("random.random", return_value=1.0):  # No flips.
        samples = [baseline.training_sample(root, coco, image) for image in ids]
    images, *targets = map(torch.stack, zip(*samples, strict=True))
    results = {"images": channels_last(images.numpy())}
    for index, image in enumerate(ids):
        _, boxes, labels = baseline.load(root, coco, image)
        results[f"boxes.{index}"] = torch.cat([boxes, torch.tensor(labels)[:, None]], 1).numpy()

    ours("resnet34", torchvision.models.resnet34())
    paths = {}
    for name in ("resnet18", "resnet50"):
        ours(name, torchvision.models.get_model(name))
        model = ours(name, timm.create_model(name)).eval()
        paths[name] = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
        model.load_state_dict(load_state(paths[name]))
        results[name] = model(images).detach().numpy()

    detector = ours("centernet", baseline.CenterNet())
    detector.backbone.load_state_dict(load_state(paths["resnet18"]), strict=False)
    results |= step(
        "centernet",
        detector,
        lambda model, dtype: baseline.loss(*model(images.to(dtype)), *targets),
    )

    soft = 0.7 * torch.eye(2, 1000) + 0.3 * F.one_hot(torch.tensor(999))
    results |= step(
        "mobilenet_v2",
        ours("mobilenet_v2", torchvision.models.mobilenet_v2(dropout=0.0)),
        lambda model, dtype: F.cross_entropy(
            model(images.to(dtype)), soft.to(dtype), label_smoothing=0.1
        ),
    )

    torch.manual_seed(0)
    model = timm.create_model("mobilenetv2_100", bn_momentum=1.0)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
        model(images)
        results["mobilenetv2_100"] = model.eval()(images).numpy()
    results |= {f"timm/{key}": tensor.numpy() for key, tensor in model.state_dict().items()}
    return results, paths


def onnx_runtime(folder: Path) -> Results:
    import onnx
    import onnxruntime

    results = {}
    for name, images in load_file(folder / "inputs.safetensors").items():
        path = folder / f"{name}.onnx"
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        values = session.run(None, {"images": images.transpose(0, 3, 1, 2).copy()})
        for output, value in zip(session.get_outputs(), values, strict=True):
            results[f"{name}/{output.name}"] = channels_last(value)
    return results


def opencv(folder: Path) -> Results:
    import cv2

    results = {}
    for name, images in load_file(folder / "inputs.safetensors").items():
        network = cv2.dnn.readNetFromONNX(str(folder / f"{name}.onnx"))
        network.setInput(images.transpose(0, 3, 1, 2).copy())
        outputs = network.getUnconnectedOutLayersNames()
        for output, value in zip(outputs, network.forward(outputs), strict=True):
            results[f"{name}/{output}"] = channels_last(np.asarray(value))
    return results


def main(case: str, folder: Path, shared: Path) -> None:
    runtime = opencv if case == "opencv" else onnx_runtime
    results, metadata = pytorch(folder, shared) if case == "pytorch" else (runtime(folder), {})
    save_file(results, folder / "peer.safetensors", metadata)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
