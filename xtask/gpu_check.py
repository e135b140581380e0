"""Tests and times railkit on this machine's GPU, beside its PyTorch, and prints one table.

Run it in the folder that `cargo xtask gpu-check` packs. It ends within eight minutes: a step that
fails or runs out of time is reported, and the others still run.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOTAL_SECONDS, TEST_SECONDS = 460, 150
LEAST_AP50 = 0.7
# The benchmarks' arguments, and how much faster than eager PyTorch an H100 should be.
CASES = {
    "step centernet bf16 32 512 512": 1.2,
    "step centernet bf16 8 320 256": 2.0,
    "step centernet f32 32 512 512": 1.0,
    "step dfine-s bf16 16 640 640": 2.0,
    "step rtdetrv2-r18 bf16 16 640 640": 2.0,
    "predict dfine-s bf16 1 640 640": 3.0,
    "predict rtdetrv2-r18 bf16 1 640 640": 3.0,
}
# With sizes and box counts that change, a step should be about as quick as at their mean.
MULTI_SCALE, LEAST_OF_FIXED = "dfine-s bf16 16 640 640", 0.9
LEAST_REPLAYED = 0.9


class Failure(Exception):
    pass


class Skipped(Exception):
    pass


@dataclass
class Row:
    name: str
    verdict: str
    detail: str


def environment() -> dict[str, str]:
    own = {"RAILKIT_BINARY": str(HERE / "railkit")}
    # The last line of a failure is quoted, and a backtrace would take its place.
    return {"RAILKIT_TEST_GPU": "real", **os.environ, **own, "RUST_BACKTRACE": "0"}


class Runner:
    def __init__(self, logs: Path) -> None:
        self.logs, self.deadline = logs, time.monotonic() + TOTAL_SECONDS
        self.environment = environment()

    def run(self, name: str, words: list[str], seconds: float, **variables: str) -> str:
        """The output of a command that must succeed. It is also kept in a log."""
        if not shutil.which(HERE / words[0] if words[0].startswith("./") else words[0]):
            raise Skipped(f"there is no {words[0]}")
        log = self.logs / (re.sub(r"\W+", "-", name) + ".log")
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds <= 0:
            raise Skipped("no time was left")
        with log.open("w") as output:
            process = subprocess.Popen(
                words,
                cwd=HERE,
                env=self.environment | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise Failure(f"stopped after {seconds:.0f} s; see {log.name}") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        text = log.read_text(errors="replace")
        if process.returncode != 0:
            causes = re.findall(r"(?m)^test (\S+) \.\.\. FAILED", text)
            cause = ", ".join(causes or text.strip().splitlines()[-1:])
            raise Failure(f"{cause[:150]}; see {log.name}")
        return text

    def tests(self, name: str, command: str) -> tuple[bool, str]:
        text = self.run(name, command.split(), TEST_SECONDS)
        passed = sum(map(int, re.findall(r"(\d+) passed", text)))
        return passed > 0, f"{passed} tests"

    def shapes(self, name: str, options: str) -> tuple[bool, str]:
        with tempfile.TemporaryDirectory() as folder:
            words = ["./railkit", "train", "-c", "shapes", "--output-dir", folder]
            self.run(name, words + options.split(), TEST_SECONDS)
            lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
        score = [row["AP50"] for row in map(json.loads, lines) if "AP50" in row][-1]
        return score >= LEAST_AP50, f"AP50 {score:.3f} (at least {LEAST_AP50})"

    def timing(self, name: str, words: list[str], seconds: int, **variables: str) -> "Timing":
        try:
            lines = self.run(name, words, seconds, **variables).splitlines()
            return Timing(json.loads([line for line in lines if line.startswith("{")][-1]), "")
        except Skipped as reason:
            return Timing({}, f"{name}: {reason}", "skipped")
        except (Failure, OSError, IndexError) as error:
            return Timing({}, f"{name}: {error}")

    def ours(self, case: str, cudnn: bool = True) -> "Timing":
        name, words = f"ours {case}{'' if cudnn else ' driver'}", ["./gpu_speed", *case.split()]
        return self.timing(name, words, 40, RAILKIT_CUDNN=str(int(cudnn)))

    def peer(self, case: str) -> "Timing":
        words = [sys.executable, "bench_gpu.py", *case.split()]
        return self.timing(f"PyTorch {case}", words, 120 if "compile" in case else 50)


@dataclass
class Timing:
    figures: dict[str, float]
    problem: str
    verdict: str = "FAILED"


def attempt(name: str, check: Callable[[str], tuple[bool, str]]) -> Row:
    try:
        passed, detail = check(name)
    except Skipped as reason:
        return Row(name, "skipped", str(reason))
    except (Failure, OSError, IndexError) as error:
        passed, detail = False, str(error)
    return Row(name, "ok" if passed else "FAILED", detail)


def correctness(runner: Runner) -> list[Row]:
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    # One test runs out of memory on purpose, which the sanitizer would count as an error.
    sanitize = f"{sanitizer} --error-exitcode 1 --report-api-errors no --tool"
    own = "./cuda --ignored --skip cudnn:: --skip nccl::"
    tests = {
        "every operation against its reference": "./parity",
        "streams, graphs, memory, update": own,
        "cuDNN": "./cuda --ignored cudnn::",
        "NCCL, one rank": "./cuda --ignored nccl::",
        "training against the CPU, resuming": "./gpu --ignored --skip emulated_ --skip rank",
        "NCCL, two ranks": "./gpu --ignored --skip emulated_ rank",
        "memcheck, operations": f"{sanitize} memcheck ./parity",
        "memcheck, runtime": f"{sanitize} memcheck {own}",
        "racecheck": f"{sanitize} racecheck ./cuda --ignored layouts:: update::",
        "synccheck": f"{sanitize} synccheck ./parity",
    }
    checks = {name: partial(runner.tests, command=command) for name, command in tests.items()}
    checks["shapes, f32"] = partial(runner.shapes, options="-d cuda")
    checks["shapes, bf16"] = partial(runner.shapes, options="-d cuda --use-amp")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(attempt, checks, checks.values()))


def ratio(name: str, ours: Timing, peer: Timing, target: float | None, key: str = "seconds") -> Row:
    if ours.problem or peer.problem:
        known = f"ours {1e3 * ours.figures['seconds']:.3f} ms; " if ours.figures else ""
        missing = ours if ours.problem else peer
        return Row(name, missing.verdict, known + missing.problem)
    own, theirs = ours.figures["seconds"], peer.figures[key]
    detail = f"{1e3 * own:.3f} ms against {1e3 * theirs:.3f} ms: {theirs / own:.2f}x"
    if ours.figures["parameters"] != peer.figures["parameters"]:
        return Row(name, "FAILED", f"{detail}, but the two models differ")
    if (replayed := ours.figures.get("replayed", 1)) < LEAST_REPLAYED:
        return Row(name, "FAILED", f"{detail}, but only {replayed:.0%} was replayed from graphs")
    if target is None:
        return Row(name, "ok", detail)
    return Row(name, "ok" if theirs / own >= target else "short", f"{detail} (target {target}x)")


def speed(runner: Runner) -> list[Row]:
    update = runner.ours("update")
    rows = [
        ratio("update / a copy of as many bytes", update, update, 0.85, "copy_seconds"),
        ratio("update / PyTorch", update, runner.peer("update"), 2.0),
    ]
    best, eager = {}, {}
    for case, target in CASES.items():
        best[case], eager[case] = runner.ours(case), runner.peer(case)
        found = "cuDNN" if best[case].figures.get("cudnn", True) else "NO cuDNN FOUND"
        rows.append(ratio(f"{case}, {found} / PyTorch", best[case], eager[case], target))
    changing, fixed = runner.ours(f"multi-scale {MULTI_SCALE}"), best[f"step {MULTI_SCALE}"]
    rows.append(ratio(f"multi-scale {MULTI_SCALE} / one size", changing, fixed, LEAST_OF_FIXED))
    # These have no target, so they get the time that is left.
    for case in CASES:
        alone = runner.ours(case, cudnn=False)
        rows.append(ratio(f"{case}, driver alone / PyTorch", alone, eager[case], None))
    for case in list(CASES)[:2]:
        compiled = runner.peer(case.replace("step", "compile"))
        rows.append(ratio(f"{case} / torch.compile", best[case], compiled, None))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, default=HERE / "logs", help="folder for the logs")
    parser.add_argument("--only", choices=["correctness", "speed"])
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-xzf", "tests.tar.gz", "--no-same-owner"], cwd=HERE, check=True)
    runner = Runner(arguments.logs)
    parts = [part for part in (correctness, speed) if arguments.only in (None, part.__name__)]
    rows = [row for part in parts for row in part(runner)]

    width = max(len(row.name) for row in rows)
    table = "\n".join(f"{row.name:{width}}  {row.verdict:7}  {row.detail}" for row in rows)
    (arguments.logs / "table.txt").write_text(table + "\n")
    print(table)
    sys.exit(any(row.verdict == "FAILED" for row in rows))


if __name__ == "__main__":
    main()
