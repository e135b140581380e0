"""What transformers and ONNX Runtime make of DETR, as FOLDER/peer.safetensors.

Usage: detr_peer.py published|small|onnx FOLDER SHARED
`small` makes a model with auxiliary losses on transformers' own ResNet, and saves it in FOLDER.
"""

import copy
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

Results = dict[str, np.ndarray]

NAME = "facebook/detr-resnet-50"
# Width and height, small enough for f64. The second picture is padded, and has no boxes.
SIZES = [(320, 288), (250, 200)]
# Centre, width and height as shares of the picture, and the class.
OBJECTS = [[0.5, 0.55, 0.9, 0.8, 2], [0.3, 0.4, 0.2, 0.1, 1], [0.7, 0.2, 0.3, 0.25, 2]]


def small_model(folder: Path) -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    # Both configs take more keywords than their types declare.
    backbone = transformers.ResNetConfig(  # type: ignore[call-arg]
        layer_type="basic",
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        out_features=["stage4"],
    )
    config = transformers.DetrConfig(  # type: ignore[call-arg]
        backbone_config=backbone,
        num_labels=3,
        num_queries=7,
        d_model=24,
        encoder_layers=1,
        decoder_layers=3,
        encoder_attention_heads=2,
        decoder_attention_heads=3,
        encoder_ffn_dim=40,
        decoder_ffn_dim=20,
        activation_function="gelu",
        auxiliary_loss=True,
        bbox_cost=3,
        giou_loss_coefficient=4,
        eos_coefficient=0.3,
        dropout=0.0,
    )
    model = transformers.DetrForObjectDetection(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "backbone" not in name:
                parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    transformers.DetrImageProcessor().save_pretrained(folder)
    return model


def outputs(model: Any, photos: list[Path]) -> Results:
    """For photographs at the published size, as one padded batch."""
    import torch
    from transformers import DetrImageProcessor

    pictures = [Image.open(photo).convert("RGB") for photo in photos]
    batch = DetrImageProcessor()(pictures, return_tensors="pt")
    with torch.no_grad():
        found = model.eval()(**batch)
    sides = [batch["pixel_mask"].sum(axis).amax(1) for axis in (1, 2)]
    results = {"photos": batch["pixel_values"].permute(0, 2, 3, 1), "sides": torch.stack(sides, 1)}
    results |= {"logits": found.logits, "boxes": found.pred_boxes}
    return {name: value.numpy() for name, value in results.items()}


def step(model: Any, photos: list[Path]) -> Results:
    """The loss and the gradients in f64, and how far those in f32 are from them."""
    import torch

    pixels, mask = torch.zeros(2, 3, *SIZES[0][::-1]), torch.zeros(2, *SIZES[0][::-1])
    for index, (width, height) in enumerate(SIZES):
        picture = np.asarray(Image.open(photos[index]).convert("RGB").resize((width, height)))
        pixels[index, :, :height, :width] = torch.tensor(picture / 58 - 2).permute(2, 0, 1)
        mask[index, :height, :width] = 1
    objects = torch.tensor(OBJECTS)

    def run(model: Any, dtype: Any) -> Any:
        labels = [
            {"boxes": own[:, :4].to(dtype), "class_labels": own[:, 4].long()}
            for own in (objects, objects[:0])
        ]
        # The loss makes its class weights in the default type.
        torch.set_default_dtype(dtype)
        loss = model.train()(pixels.to(dtype), mask.long(), labels=labels).loss
        loss.backward()
        return loss

    exact = copy.deepcopy(model).double()
    pairs = {"loss": (run(exact, torch.float64), run(model, torch.float32))}
    results = {"pixels": pixels.permute(0, 2, 3, 1), "sizes": torch.tensor(SIZES)}
    results["objects"] = objects
    for (name, theirs), own in zip(exact.named_parameters(), model.parameters(), strict=True):
        if theirs.grad is not None:
            name = name.replace("backbone.model", "backbone.conv_encoder.model")
            pairs[name.replace("o_proj", "out_proj").replace("mlp.", "")] = (theirs.grad, own.grad)
    for name, (theirs, own) in pairs.items():
        results[f"f64/{name}"] = theirs.permute(0, 2, 3, 1) if theirs.ndim == 4 else theirs
        results[f"error/{name}"] = (own - theirs).norm()
    return {name: value.detach().numpy() for name, value in results.items()}


def onnx_runtime(folder: Path) -> Results:
    import onnxruntime

    images = load_file(folder / "inputs.safetensors")["images"].transpose(0, 3, 1, 2).copy()
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    results = {}
    for count in (1, len(images)):
        outputs = session.run(["boxes", "scores", "labels"], {"images": images[:count]})
        results[str(count)] = np.dstack(outputs)
    return results


def main(case: str, folder: Path, shared: Path) -> None:
    if case == "onnx":
        results = onnx_runtime(folder)
    else:
        from transformers import DetrForObjectDetection as Detr

        model = small_model(folder) if case == "small" else Detr.from_pretrained(NAME, dropout=0.0)
        photos = sorted((shared / "data/coco-photos/images").iterdir())
        results = outputs(model, photos[:2]) | step(model, photos)
    floats = {name: value.astype(np.float32, order="C") for name, value in results.items()}
    save_file(floats, folder / "peer.safetensors")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
