"""What transformers, ONNX Runtime and PyTorch make of RT-DETR and D-FINE.

Usage: rtdetr_peer.py save FOLDER | onnx FOLDER | last FOLDER CASE.json CONFIG.yml
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

SMALL = {
    "num_labels": 3,
    "num_queries": 12,
    "d_model": 32,
    "encoder_hidden_dim": 32,
    "decoder_in_channels": [32, 32, 32],
    "encoder_ffn_dim": 40,
    "decoder_ffn_dim": 24,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "decoder_layers": 2,
    "hidden_expansion": 0.5,
    "use_pretrained_backbone": False,
}


def calibrate(norm: Any, inputs: Any) -> None:
    norm.running_mean.normal_(0, 0.05)
    norm.running_var.uniform_(0.8, 1.2).mul_(inputs[0].square().mean())


def save(folder: Path) -> None:
    """Saves a small model of each kind, with its outputs for two pictures that are not square."""
    import torch
    import transformers

    library: Any = transformers
    resnet = library.RTDetrResNetConfig(
        layer_type="basic",
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        out_indices=[2, 3, 4],
    )
    hgnet = library.HGNetV2Config(out_indices=[2, 3, 4], use_learnable_affine_block=True)
    on_resnet = SMALL | {"backbone_config": resnet, "encoder_in_channels": [128, 256, 512]}
    configs = [
        library.RTDetrConfig(**on_resnet),
        library.RTDetrV2Config(**on_resnet, decoder_n_points=3),
        library.DFineConfig(**SMALL, backbone_config=hgnet, decoder_n_points=[2, 3, 1]),
    ]
    hooks = []
    for config in configs:
        torch.manual_seed(0)
        model = library.AutoModelForObjectDetection.from_config(config).eval()
        pixels = torch.rand(2, 3, 96, 160)
        with torch.no_grad():
            # Its own first values are so small that all cells would score alike.
            for parameter in model.parameters():
                if parameter.ndim > 1:
                    parameter.normal_(0, parameter[0].numel() ** -0.5)
                elif parameter.requires_grad:
                    parameter.add_(0.05 * torch.randn_like(parameter))
            # With variances that suit the pictures, what tells the cells apart survives the depth.
            for module in model.modules():
                if hasattr(module, "running_var"):
                    hooks.append(module.register_forward_pre_hook(calibrate))
            model(pixels)
            while hooks:
                hooks.pop().remove()
            outputs = model(pixels)
        own = folder / config.model_type
        model.save_pretrained(own)
        library.RTDetrImageProcessor().save_pretrained(own)
        results = {
            "pixels": pixels.permute(0, 2, 3, 1),
            "logits": outputs.logits,
            "boxes": outputs.pred_boxes,
        }
        arrays = {name: value.contiguous().numpy() for name, value in results.items()}
        save_file(arrays, own / "peer.safetensors")


def run_exports(folder: Path) -> None:
    """Rows of a box, a score and a label, for batches of 1, 2 and 5."""
    import onnx
    import onnxruntime

    images = load_file(folder / "inputs.safetensors")["images"].transpose(0, 3, 1, 2)
    results = {}
    for name in ["grid", "plain"]:
        model = onnx.load(folder / f"{name}.onnx")
        onnx.checker.check_model(model, full_check=True)
        operators = {node.op_type for node in model.graph.node}
        assert ("GridSample" in operators) == (name == "grid")
        assert "LayerNormalization" in operators and "ReduceMean" not in operators
        for constant in model.graph.initializer:
            if constant.data_type == onnx.TensorProto.FLOAT:
                largest = np.abs(onnx.numpy_helper.to_array(constant)).max()
                assert largest <= np.finfo(np.float16).max, constant.name
        session = onnxruntime.InferenceSession(folder / f"{name}.onnx")
        assert [output.name for output in session.get_outputs()] == ["labels", "boxes", "scores"]
        for count in [1, 2, 5]:
            sizes = np.array([[2 * images.shape[3], 3 * images.shape[2]]] * count, np.int64)
            inputs = {"images": images[:count], "orig_target_sizes": sizes}
            labels, boxes, scores = session.run(None, inputs)
            assert labels.dtype == np.int64
            rows = np.concatenate([boxes, scores[..., None], labels[..., None]], -1)
            results[f"{name}{count}"] = rows.astype(np.float32)
    save_file(results, folder / "peer.safetensors")


def write_last(folder: Path, case: Path, config: Path) -> None:
    """The run's state after its first epoch, as D-FINE saves it, with PyTorch's own numbering."""
    import torch
    import yaml
    from safetensors.torch import load_file as load_tensors

    model, average, moments = (
        load_tensors(folder / f"whole/checkpoints/step-00000002/{name}.safetensors")
        for name in ["model", "ema", "optimizer"]
    )
    listed = json.loads(case.read_text())["tensors"]
    trained = {
        tensor["name"]: torch.nn.Parameter(model[tensor["name"]])
        for tensor in listed
        if tensor["kind"] == "trainable"
    }
    patterns = [
        group["params"] for group in yaml.safe_load(config.read_text())["optimizer"]["params"]
    ]
    groups = [[name for name in trained if re.findall(pattern, name)] for pattern in patterns]
    groups.append([name for name in trained if not any(name in group for group in groups)])
    optimizer = torch.optim.AdamW([{"params": [trained[it] for it in group]} for group in groups])
    for name, parameter in trained.items():
        kinds = ["step", "exp_avg", "exp_avg_sq"]
        optimizer.state[parameter] = {kind: moments[f"{kind}.{name}"] for kind in kinds}
    names = [tensor["name"] for tensor in listed]
    state = {
        "last_epoch": 0,
        "model": {name: model[name] for name in names},
        "ema": {"module": {name: average[name] for name in names}, "updates": 2},
        "optimizer": optimizer.state_dict(),
    }
    torch.save(state, folder / "last.pth")


if __name__ == "__main__":
    tasks: dict[str, Any] = {"save": save, "onnx": run_exports, "last": write_last}
    tasks[sys.argv[1]](*map(Path, sys.argv[2:]))
