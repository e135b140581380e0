"""An epoch of BCCD through PyTorch's DataLoader, or a large annotation file through pycocotools.

Usage: bench_loader.py bccd|cached|annotations
"""

import contextlib
import io
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from pycocotools.coco import COCO
from timing import timed

IMAGES, BOXES = 118_000, 860_000


def epochs(cached: bool) -> dict[str, list[float]]:
    # Imported here, so that torch's memory does not count against pycocotools.
    import torch
    from torch.utils.data import DataLoader, Dataset
    from torchvision import tv_tensors
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    root = Path(os.environ["RAILKIT_SHARED"]) / "data/bccd"
    coco = COCO(root / "train.json")
    resize = v2.Resize((320, 320))
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    finish = v2.Compose(
        [v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True), v2.Normalize(mean, std, True)]
    )

    def load(info: Any) -> Any:
        image = decode_image(str(root / "JPEGImages" / info["file_name"]), mode="RGB")
        boxes = tv_tensors.BoundingBoxes(
            [annotation["bbox"] for annotation in coco.imgToAnns[info["id"]]],
            format="XYWH",
            canvas_size=image.shape[1:],
            dtype=torch.float32,
        )
        return resize(image, boxes)

    items = [load(info) if cached else info for info in coco.imgs.values()]

    class Cells(Dataset[Any]):
        def __len__(self) -> int:
            return len(items)

        def __getitem__(self, index: int) -> Any:
            return finish(*(items[index] if cached else load(items[index])))

    def collate(samples: list[Any]) -> Any:
        images, boxes = zip(*samples, strict=True)
        # The default collation stacks straight into shared memory.
        return torch.utils.data.default_collate(list(images)), [b.tolist() for b in boxes]

    def run(workers: int) -> list[float]:
        loader = DataLoader(
            Cells(),
            batch_size=8,
            shuffle=True,
            num_workers=workers,
            collate_fn=collate,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers else None,
        )
        return timed(lambda: sum(len(images) for images, _ in loader), 5, warm_up=2)

    cores = len(os.sched_getaffinity(0))
    return {f"DataLoader, {workers} workers": run(workers) for workers in (cores, 0)}


def write_annotations(file: IO[str]) -> None:
    """The file of trainer/vision/benches/loader.rs."""
    image = '{{"id":{0},"file_name":"{0:012}.jpg","width":640,"height":480}}'
    file.write(f'{{"images":[{",".join(map(image.format, range(IMAGES)))}],"annotations":[')
    rows = [[f"{i * n % 200}.25" for n in range(1, 17)] for i in range(200)]
    shapes = [f'"segmentation":[[{",".join(row)}]],"bbox":[{",".join(row[:4])}]' for row in rows]
    for i in range(BOXES):
        ids = f'"id":{i},"image_id":{i * 7919 % IMAGES},"category_id":{i % 80}'
        file.write(f'{"," * (i > 0)}{{{ids},{shapes[i % 200]},"area":702.15,"iscrowd":0}}')
    categories = ",".join(f'{{"id":{i},"name":"{i}"}}' for i in range(80))
    file.write(f'],"categories":[{categories}]}}')
    file.flush()


def annotations() -> dict[str, list[float]]:
    with tempfile.NamedTemporaryFile("w") as file:
        write_annotations(file)
        return {"pycocotools": timed(lambda: COCO(file.name), 2)}


if __name__ == "__main__":
    case = sys.argv[1]
    with contextlib.redirect_stdout(io.StringIO()):
        seconds = annotations() if case == "annotations" else epochs(case == "cached")
    print(json.dumps(seconds))
