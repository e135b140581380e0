"""Install a wheel into a new environment, and train, predict and export with it.

Usage: try_wheel.py WHEEL. It needs only Python's standard library, on any platform.
"""

import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

SIDE = 64
Box = tuple[int, int, int, int]


def paint(path: Path, rng: random.Random) -> Box:
    """Write a BMP file of one bright rectangle on noise, and return its corners."""
    left, top = rng.randrange(32), rng.randrange(32)
    right, bottom = left + rng.randrange(16, 32), top + rng.randrange(16, 32)
    pixels = bytes(
        rng.randrange(60) + (190 if left <= x < right and top <= y < bottom else 0)
        for y in reversed(range(SIDE))
        for x in range(SIDE)
        for _ in range(3)
    )
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, SIDE, SIDE, 1, 24)
    path.write_bytes(header + pixels)
    return left, top, right, bottom


def write_data(folder: Path, rng: random.Random) -> None:
    """Write images with a CSV table of their boxes."""
    folder.mkdir()
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for name in (f"{number}.bmp" for number in range(200)):
        rows.append(",".join([name, "tile", *map(str, paint(folder / name, rng))]))
    (folder / "boxes.csv").write_text("\n".join(rows))


def iou(truth: Box, found: list[float]) -> float:
    """The overlap of corners with COCO's left, top, width and height."""
    (left, top, right, bottom), (x, y, width, height) = truth, found
    across = max(0.0, min(right, x + width) - max(left, x))
    shared = across * max(0.0, min(bottom, y + height) - max(top, y))
    return shared / ((right - left) * (bottom - top) + width * height - shared)


def check(wheel: Path, folder: Path) -> None:
    venv.create(folder / "environment", with_pip=True)
    programs = folder / "environment" / ("Scripts" if os.name == "nt" else "bin")
    # Nothing else is on the path, so neither Rust nor the checkout can lend a hand.
    variables = {name: os.environ[name] for name in ["SYSTEMROOT", "TEMP"] if name in os.environ}
    variables |= {"PATH": str(programs), "HOME": str(folder), "HF_HUB_OFFLINE": "1"}

    def run(name: str, *words: str) -> None:
        program = shutil.which(name, path=programs)
        if program is None:
            sys.exit(f"the environment has no program `{name}`")
        subprocess.run([program, *words], cwd=folder, env=variables, check=True)

    run("python", "-m", "pip", "install", "--quiet", "--no-index", str(wheel))
    rng = random.Random(0)
    write_data(folder / "my data", rng)
    truth = paint(folder / "unseen.bmp", rng)

    train = ["train", "-c", "shapes", "--data", "my data", "--output-dir", "run"]
    run("railkit", *train, "--image-size", str(SIDE), "--epochs", "12")
    run("railkit", "predict", "run", "unseen.bmp", "--output-dir", "found")
    run("railkit", "export", "run", "model.onnx")

    rows = json.loads((folder / "found" / "detections.json").read_text())
    best = max(rows, key=lambda row: float(row["score"]), default=None)
    if best is None or iou(truth, best["bbox"]) < 0.5:
        sys.exit(f"the model found {best}, but the rectangle is at {truth}")
    print(f"{wheel.name} trains, and finds an unseen box with IoU {iou(truth, best['bbox']):.2f}")


if __name__ == "__main__":
    [given] = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(given).resolve(), Path(scratch))
