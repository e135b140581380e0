"""Prints what torch.load(FILE, weights_only=True) gives, as JSON: load_pth.py FILE.

A tensor is its type, its shape and the SHA-256 of its bytes; of a huge one, its two ends.
"""

import hashlib
import json
import sys
from typing import Any

import torch


def describe(value: Any) -> object:
    if isinstance(value, dict):
        return {key: describe(inner) for key, inner in value.items()}
    assert value.is_contiguous()
    data = value.reshape(-1).view(torch.uint8).numpy()
    content = data[[0, -1]].tolist() if data.size > 1 << 30 else hashlib.sha256(data).hexdigest()
    return [str(value.dtype).removeprefix("torch."), list(value.shape), content]


def main() -> None:
    read, mapped = (
        describe(torch.load(sys.argv[1], weights_only=True, mmap=mmap)) for mmap in (False, True)
    )
    assert read == mapped
    print(json.dumps(read))


if __name__ == "__main__":
    main()
