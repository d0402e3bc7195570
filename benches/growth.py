#!/usr/bin/env python3
"""Measure how each command grows with ten times the Releases, the targets and the unrelated files. Needs helm and git.

benches/growth.py [--runs N]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import measure
import units
import workloads
from watch import Watch


@dataclass
class Size:
    # Each step is 38 Releases, 40 units and 40 Applications to import.
    scale: int = 1
    targets: int = 1
    unrelated: int = 0


GROWTHS = {
    "114 → 1,140 Releases": (Size(scale=3), Size(scale=30)),
    "10 → 100 targets": (Size(targets=10), Size(targets=100)),
    "5,000 → 50,000 unrelated files": (Size(unrelated=5_000), Size(unrelated=50_000)),
}

SOURCE_URL = "https://git.example.test/source.git"
# Each command, with a text that it prints only if it did its work.
COMMANDS = {
    "validate, cold": (["validate", "--no-cache"], "valid"),
    "validate": (["validate"], "valid"),
    "vendor --check": (["vendor", "--check"], "vendor"),
    "explain": (["explain"], "t0"),
    "explain FILE": (["explain", "charts/service0/values.yaml"], "app0000"),
    "get targets": (["get", "targets"], "t0"),
    "get images": (["get", "images"], "nginx"),
    "import argocd": (
        ["import", "argocd", "argocd", "--dry-run", "--offline", "--repo-url", SOURCE_URL],
        "would import",
    ),
    "plan": (["plan", "-e", "bench"], "u9-0"),
    "status": (["status", "-e", "bench"], "u9-0"),
}


def application(number: int) -> str:
    return f"""apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: moved{number}, namespace: argocd}}
spec:
  project: default
  destination: {{server: "https://other.example.test", namespace: moved{number}}}
  source: {{repoURL: "{SOURCE_URL}", targetRevision: main, path: charts/service{number % 8}}}
"""


def make(root: Path, size: Size, nyl: Path) -> workloads.Project:
    root.parent.mkdir()
    project = workloads.make(root, scale=size.scale, targets=size.targets, fleet=size.targets > 1)
    (root / "nyl.toml").write_text('[vendor]\nmode = "preferred"\n')
    units.write(root, 40 * size.scale)
    (root / "argocd").mkdir()
    for number in range(40 * size.scale):
        (root / "argocd" / f"{number}.yaml").write_text(application(number))
    # Git would pack so many files in the background, during the measurement.
    workloads.run("git", "config", "gc.auto", "0", cwd=root)
    measure.measure([nyl, "vendor"], root)
    project.commit()
    for command in (["state", "init"], ["reconcile"]):
        measure.measure([nyl, *command, "-e", "bench"], root)
    # They come last, because a first reconcile writes a checkout of the whole commit for each running unit.
    for number in range(size.unrelated):
        folder = root / f"services/s{number // 500}/m{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.{'go' if number % 5 else 'yaml'}").write_text(f"number: {number}\n" * 40)
    if size.unrelated:
        project.commit()
    return project


def times(nyl: Path, project: workloads.Project, targets: int, runs: int) -> dict[str, float]:
    def median(step: Callable[[], float]) -> float:
        step()
        return statistics.median(step() for _ in range(runs))

    def timed(argv: list[object], proof: str) -> float:
        def step() -> float:
            sample = measure.measure(argv, project.root)
            if proof not in sample.output:
                sys.exit(f"{argv} did not say {proof!r}:\n{sample.output[-2000:]}")
            return sample.seconds

        return median(step)

    def start_watch() -> float:
        started = time.perf_counter()
        watch = Watch(nyl, project)
        seconds = time.perf_counter() - started
        watch.stop()
        return seconds

    found = {f"`{name}`": timed([nyl, *arguments], proof) for name, (arguments, proof) in COMMANDS.items()}
    found["Starting a watch"] = median(start_watch)
    watch = Watch(nyl, project, targets)
    found["A save in a watch"] = median(lambda: watch.save(project.edited_release))
    watch.stop()
    found["`git status`"] = timed(["git", "status"], "On branch")
    return found


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    nyl = measure.program(args.nyl)
    rows: dict[str, list[str]] = {}
    for sizes in GROWTHS.values():
        with tempfile.TemporaryDirectory() as folder:
            projects = [make(Path(folder, str(at), "project"), size, nyl) for at, size in enumerate(sizes)]
            small, large = (times(nyl, it, size.targets, args.runs) for it, size in zip(projects, sizes, strict=True))
        for name, seconds in large.items():
            rows.setdefault(name, [name]).append(f"{measure.duration(seconds)} ({seconds / small[name]:.1f}×)")
    measure.print_table(["Command", *GROWTHS], list(rows.values()))


if __name__ == "__main__":
    main()
