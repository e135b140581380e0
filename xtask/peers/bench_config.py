"""Loads one real config, from its files to one merged tree.

Usage: bench_config.py rtdetr|lavis
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from timing import timed

CORPUS = Path(os.environ["RAILKIT_SHARED"]) / "corpus/config"
RTDETR = CORPUS / "rtdetr/configs/rtdetr/rtdetr_r18vd_6x_coco.yml"
LAVIS = CORPUS / "lavis/lavis/projects/blip/train/caption_coco_ft.yaml"

Tree = dict[str, Any]


def merge(older: Tree, newer: Tree) -> Tree:
    for key, value in newer.items():
        if isinstance(older.get(key), dict) and isinstance(value, dict):
            merge(older[key], value)
        else:
            older[key] = value
    return older


def with_includes(path: Path, tree: Tree) -> Tree:
    own = yaml.load(path.read_text(), Loader=yaml.CSafeLoader)
    for include in own.get("__include__", []):
        with_includes(path.parent / include, tree)
    return merge(tree, own)


def with_defaults(table: Tree) -> object:
    library = CORPUS / "lavis" / table["library_root"]
    entry: Any = OmegaConf.load(LAVIS)
    model = table["models"][entry.model.arch][entry.model.model_type]
    layers = [{"run": entry.run}, OmegaConf.load(library / model), {"model": entry.model}]
    for name, dataset in entry.datasets.items():
        default = table["datasets"][name][dataset.get("type", "default")]
        layers += [OmegaConf.load(library / default), {"datasets": {name: dataset}}]
    # Unlike LAVIS's own three merges, this one copies nothing.
    return OmegaConf.unsafe_merge(*layers)


def main(case: str) -> None:
    load: Callable[[], object]
    if case == "lavis":
        name = "OmegaConf"
        load = partial(with_defaults, json.loads((CORPUS / "lavis/defaults.json").read_text()))
    else:
        name = "PyYAML on libyaml"
        load = lambda: with_includes(RTDETR, {})  # noqa: E731
    print(json.dumps({name: timed(load, 50, warm_up=10)}))


if __name__ == "__main__":
    main(sys.argv[1])
