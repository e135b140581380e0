"""Writes torch's values for the tests of OneCycleLR and amsgrad. Run it in the workspace's root."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

CYCLES: list[dict[str, Any]] = [
    {"total_steps": 10},
    {"total_steps": 13, "max_lr": 0.02, "pct_start": 0.25, "anneal_strategy": "linear"},
    {"total_steps": 17, "three_phase": True, "div_factor": 10, "final_div_factor": 100},
    {"total_steps": 12, "three_phase": True, "anneal_strategy": "linear", "pct_start": 0.45},
    {"total_steps": 9, "cycle_momentum": False, "pct_start": 0.0},
    {"total_steps": 8, "base_momentum": 0.5, "max_momentum": 0.9, "pct_start": 0.5},
]


def one_cycle(settings: dict[str, Any]) -> dict[str, Any]:
    optimizer = torch.optim.AdamW([torch.zeros(1)], lr=0.5)
    arguments: dict[str, Any] = {"max_lr": 0.5, **settings}
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, **arguments)
    rates, momenta = [], []
    for _ in range(settings["total_steps"]):
        group = optimizer.param_groups[0]
        rates.append(group["lr"])
        momenta.append(group["betas"][0] if settings.get("cycle_momentum", True) else None)
        optimizer.step()
        scheduler.step()
    ours = dict(settings)
    ours["end"] = {"steps": ours.pop("total_steps")}
    if "max_lr" in ours:
        ours["max_lr"] = {"absolute": ours["max_lr"]}
    return {"settings": ours, "lr": rates, "momentum": momenta}


def amsgrad(name: str, path: Path) -> None:
    """Ten steps along gradients that shrink, so that the second moment falls below its maximum."""
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.randn(37))
    group: dict[str, Any] = {"lr": 0.01, "betas": (0.9, 0.8), "eps": 1e-8, "weight_decay": 0.05}
    optimizer = getattr(torch.optim, name)([weight], amsgrad=True, **group)
    tensors = {"init.weight": weight.detach().clone()}
    for step in range(1, 11):
        weight.grad = torch.randn(37) / step
        tensors[f"step{step}.grad.weight"] = weight.grad.clone()
        optimizer.step()
        tensors[f"step{step}.param.weight"] = weight.detach().clone()
    tensors |= {f"final.{key}.weight": value for key, value in optimizer.state[weight].items()}
    save_file(tensors, path.with_suffix(".safetensors"))
    case = {
        "writer": f"torch {torch.__version__}",
        "optimizer": name,
        "groups": [{"params": ["weight"], "amsgrad": True, **group}],
        "steps": [{"step": step, "lr": [group["lr"]]} for step in range(1, 11)],
    }
    path.with_suffix(".json").write_text(json.dumps(case) + "\n")


def trained(name: str, **settings: Any) -> list[float]:
    """Twelve steps of one cycle along `weight / step**2`, from fixed weights."""
    weight = torch.nn.Parameter(torch.tensor([1.0, -2.0, 0.5]))
    optimizer = getattr(torch.optim, name)([weight], **settings)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.1, total_steps=12)
    for step in range(1, 13):
        weight.grad = weight.detach() / step**2
        optimizer.step()
        scheduler.step()
    return list(weight.tolist())


def main() -> None:
    cycles = ",\n".join(json.dumps(one_cycle(settings)) for settings in CYCLES)
    Path("optim-groups/tests/main/one_cycle.json").write_text(f"[\n{cycles}\n]\n")
    weights = {"AdamW": trained("AdamW", betas=(0.9, 0.5), amsgrad=True), "Sgd": trained("SGD")}
    Path("trainer/tests/main/one_cycle.json").write_text(json.dumps(weights) + "\n")
    for name in ("Adam", "AdamW"):
        amsgrad(name, Path("kernels/tests/update/trajectories") / f"{name.lower()}_amsgrad")


if __name__ == "__main__":
    main()
