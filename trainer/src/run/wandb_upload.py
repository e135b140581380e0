"""Sends the run in this folder to Weights & Biases.

Needs `pip install wandb` and `wandb login`. WANDB_PROJECT and WANDB_ENTITY choose where it goes.
Run it again, during or after training, to add the newer rows to the same W&B run.
"""

import json
from pathlib import Path

import wandb  # type: ignore[import-not-found, unused-ignore]


def main() -> None:
    folder = Path(__file__).resolve().parent
    # What follows the last line break is a row that is still being written.
    lines = (folder / "metrics.jsonl").read_bytes().split(b"\n")[:-1]
    id_file = folder / "wandb_id.txt"
    known_id = id_file.read_text(encoding="utf-8").strip() if id_file.exists() else None
    with wandb.init(id=known_id, resume="allow", name=folder.name, dir=folder) as run:
        id_file.write_text(run.id, encoding="utf-8")
        if (folder / "config.yaml").exists():
            run.save(folder / "config.yaml", base_path=folder, policy="now")
        run.define_metric("*", step_metric="step")
        for line in lines[run.step :]:
            row = json.loads(line)
            split, step, epoch = row.pop("split"), row.pop("step"), row.pop("epoch")
            figures = {f"{split}/{name}": value for name, value in row.items() if value is not None}
            run.log({"step": step, "epoch": epoch, **figures})


if __name__ == "__main__":
    main()
