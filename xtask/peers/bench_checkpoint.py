"""Reading and saving 400 MB with safetensors and PyTorch, in the shapes of checkpoint/benches.

Usage: bench_checkpoint.py CASE [the number of one of its variants]

Reading ends with every tensor in the process's own memory, as ours does. A mapped file has read
nothing until its pages are touched, so the mapping variants copy.

A program loads its weights once, into memory that it has not used before. So freed pages go back
to the system between rounds, as ours do; a case that ends in `-again` keeps them for the next.
"""

import ctypes
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

TENSORS = [(32, 2_359_296), (93, 262_144), (250, 512)]
ROUNDS = 7

Tensors = dict[str, torch.Tensor]


def copied(tensors: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def save_durably(tensors: Tensors, path: Path) -> None:
    partial = path.with_suffix(".partial")
    torch.save(tensors, partial)
    sync(partial)
    partial.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def variants(case: str, tensors: Tensors, folder: Path) -> dict[str, Callable[[], object]]:
    path = folder / "model"
    if case == "read-safetensors":
        save_file(tensors, path)
        sync(path)
        return {
            "safetensors, mapped and copied": lambda: copied(load_file(path)),
            "safetensors, pread": lambda: load_file(path, backend="pread"),
        }
    if case == "read-torch":
        save_durably(tensors, path)
        return {
            "torch.load": lambda: torch.load(path),
            "torch.load, mapped and copied": lambda: copied(torch.load(path, mmap=True)),
        }
    if case == "save":
        return {"torch.save with fsync": lambda: save_durably(tensors, path)}
    if case == "stall":
        return {"one copy (Tensor.clone)": lambda: copied(tensors)}
    raise SystemExit(
        f"unknown case {case}; the cases are read-safetensors, read-torch, save, stall"
    )


def seconds(work: Callable[[], object], fresh: bool) -> list[float]:
    times = []
    for _ in range(ROUNDS + 1):
        if fresh and sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times[1:]


def main() -> None:
    lengths = [elements for count, elements in TENSORS for _ in range(count)]
    tensors = {
        f"layer{index}.weight": torch.arange(length, dtype=torch.float32)
        for index, length in enumerate(lengths)
    }
    disk = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    disk.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=disk) as folder:
        case = sys.argv[1].removesuffix("-again")
        work = variants(case, tensors, Path(folder))
        name = list(work)[int(sys.argv[2]) if sys.argv[2:] else 0]
        print(json.dumps({name: seconds(work[name], case == sys.argv[1])}))


if __name__ == "__main__":
    main()
