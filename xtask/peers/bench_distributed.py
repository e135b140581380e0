"""PyTorch's DistributedDataParallel on gloo: CenterNet on ResNet-18 in f32, one thread a rank.

Usage: bench_distributed.py RANKS
Prints the seconds per image of each step. Every rank trains on one prepared batch of 8, so the peer
does no loading. Its norms are not synchronised, which PyTorch cannot do on CPUs.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.multiprocessing.spawn import spawn
from torch_centernet import BATCH, CLASSES, GRID_X, HEIGHT, WIDTH, CenterNet, loss

WARM_STEPS, TIMED_STEPS = 2, 6


def targets() -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    heat = torch.zeros(BATCH, CLASSES, *GRID_X.shape)
    heat[:, 0, 20, 20] = 1
    boxes = torch.tensor([60.0, 60.0, 100.0, 100.0]).expand(BATCH, *GRID_X.shape, 4)
    return heat, boxes, heat[:, 0]


def train(rank: int, ranks: int, folder: str) -> None:
    torch.set_num_threads(1)
    model: nn.Module = CenterNet().to(memory_format=torch.channels_last)
    if ranks > 1:
        meeting = (Path(folder) / "meeting").as_uri()
        dist.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(
            model, forward_sync_buffers=False, gradient_as_bucket_view=True, static_graph=True
        )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05, fused=True)
    images = torch.randn(BATCH, 3, HEIGHT, WIDTH).contiguous(memory_format=torch.channels_last)
    wanted = targets()
    seconds = []
    for _ in range(WARM_STEPS + TIMED_STEPS):
        started = time.perf_counter()
        optimizer.zero_grad()
        logits, boxes = model(images)
        loss(logits, boxes, *wanted).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        optimizer.step()
        seconds.append((time.perf_counter() - started) / (BATCH * ranks))
    if rank == 0:
        print(json.dumps({"DDP on gloo": seconds[WARM_STEPS:]}), flush=True)
    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    count = int(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        spawn(train, (count, scratch), nprocs=count)
