"""What torchvision's deterministic transforms make of one image and its boxes.

Usage: reference_transforms.py FOLDER
Reads FOLDER/cases.json. For case N it writes N.f32, the image's values with channels last,
and N.json, its size and boxes.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import InterpolationMode, v2


def apply(op: dict[str, Any], image: Any, boxes: Any) -> Any:
    name = op.pop("type")
    if name == "ConvertPILImage":
        return image.float() / 255, boxes
    if name == "ConvertBoxes":
        boxes = v2.ConvertBoundingBoxFormat(op["fmt"].upper())(boxes)
        return image, boxes / torch.tensor(image.shape[:0:-1]).tile(2)
    if "interpolation" in op:
        op["interpolation"] = InterpolationMode(op["interpolation"])
    if name == "SanitizeBoundingBoxes":
        op["labels_getter"] = None
    return getattr(v2, name)(**op)(image, boxes)


def main(folder: Path) -> None:
    work = json.loads((folder / "cases.json").read_text())
    for number, ops in enumerate(work["cases"]):
        image = decode_image(work["image"], mode="RGB")
        boxes = tv_tensors.BoundingBoxes(work["boxes"], format="XYXY", canvas_size=image.shape[1:])
        for op in ops:
            image, boxes = apply(op, image, boxes)
        image.float().permute(1, 2, 0).contiguous().numpy().tofile(folder / f"{number}.f32")
        result = {"size": image.shape[:0:-1], "boxes": boxes.tolist()}
        (folder / f"{number}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
