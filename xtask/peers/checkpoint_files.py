"""The Python side of the checkpoint crate's conformance test: checkpoint_files.py OURS THEIRS.

Describes railkit's files in OURS as Python's safetensors reads them, and fills THEIRS with what
PyTorch and pickle write under every protocol. Each file gets a FILE.expected.json.
"""

import collections
import dataclasses
import datetime
import enum
import hashlib
import json
import pickle
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]


class Stage(enum.Enum):
    TRAIN = 1


@dataclasses.dataclass
class Settings:
    folder: Path
    stage: Stage
    parent: object = None


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU())
        self.tied = self.body[0]
        self.heads = nn.ModuleDict({"box": nn.Linear(4, 4)})
        self.scales = nn.ParameterList([nn.Parameter(torch.rand(2))])
        self.register_buffer("cache", torch.rand(2), persistent=False)
        self.anchors = torch.rand(3)


def expect(path: Path, tensors: Mapping[str, Any]) -> None:
    def describe(value: Any) -> list[object]:
        if isinstance(value, np.ndarray):
            value = torch.from_numpy(value.astype(value.dtype.newbyteorder("<"), order="C"))
        flat = torch.empty(value.shape, dtype=value.dtype).copy_(value.detach()).reshape(-1)
        data = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
        dtype = str(value.dtype).removeprefix("torch.")
        return [dtype, list(value.shape), hashlib.sha256(data).hexdigest()]

    described = {name: describe(value) for name, value in tensors.items()}
    Path(f"{path}.expected.json").write_text(json.dumps({"tensors": described}))


def arrays() -> dict[str, Any]:
    cube = np.arange(2400, dtype=np.float32).reshape(20, 3, 40)
    return {
        "row_major": cube,
        "column_major": np.asfortranarray(cube),
        "permuted": cube.transpose(1, 0, 2),
        "strided": cube[::2, :, 1::3],
        "big_endian": cube.astype(">i2"),
        "unsigned": cube.astype(np.uint16),
        "scalar": np.array(3.5),
        "empty": np.zeros((0, 2), np.int8),
    }


def views() -> dict[str, Any]:
    base = torch.rand(6, 8)
    tagged = torch.rand(2)
    tagged.__dict__["note"] = "a tensor with an attribute"
    complex64 = torch.rand(3, dtype=torch.complex64)
    return {
        "base": base,
        "window": base[1:4, 2::2].T,
        "expanded": base[0].expand(3, 8),
        "parameter": nn.Parameter(base[2]),
        "tagged": tagged,
        "conjugate": complex64.conj(),
        "negated": torch.rand(3)._neg_view(),
        "complex128": complex64.to(torch.complex128),
    }


def write_pickles(folder: Path, protocol: int) -> None:
    settings = Settings(Path("runs/a"), Stage.TRAIN)
    settings.parent = settings
    beside = [settings, datetime.date(2024, 1, 1), {1, 2}, b"\xff", collections.Counter("ab")]
    beside += [torch.device("cpu"), torch.Size([1]), np.array(["a"]), range(3), 10**40]
    tensors = views() | arrays()
    network = Network()
    for zipped in (True, False):
        for name, value, expected in [
            ("mixed", tensors | {"beside": beside}, tensors),
            ("module", network, network.state_dict()),
        ]:
            path = folder / f"{name}-{protocol}-{zipped}.pth"
            torch.save(value, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
            expect(path, expected)
    path = folder / f"plain-{protocol}.pkl"
    path.write_bytes(pickle.dumps(arrays(), protocol))
    expect(path, arrays())
    path = folder / f"dtypes-{protocol}.pth"
    torch.save(newer_dtypes(), path, pickle_protocol=protocol)
    expect(path, newer_dtypes())


def newer_dtypes() -> dict[str, torch.Tensor]:
    names = [*FLOAT8, "uint16", "uint32", "uint64"]
    return {name: torch.arange(6).to(getattr(torch, name)) for name in names}


def main() -> None:
    ours, theirs = Path(sys.argv[1]), Path(sys.argv[2])
    torch.manual_seed(0)
    loaded = load_file(ours / "dtypes.safetensors")
    expect(ours / "dtypes.safetensors", loaded)
    for name in ("float16", "bfloat16"):
        cast = loaded["f32"].to(getattr(torch, name))
        torch.testing.assert_close(loaded[f"cast.{name}"], cast, rtol=0, atol=0, equal_nan=True)

    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        write_pickles(theirs, protocol)
    save_file(newer_dtypes(), theirs / "dtypes.safetensors")
    expect(theirs / "dtypes.safetensors", newer_dtypes())

    tensors = views()
    torch.save(tensors, theirs / "stored.pth")
    with (
        zipfile.ZipFile(theirs / "stored.pth") as stored,
        zipfile.ZipFile(theirs / "deflated.pth", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
    expect(theirs / "deflated.pth", tensors)


if __name__ == "__main__":
    main()
