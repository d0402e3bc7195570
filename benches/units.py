#!/usr/bin/env python3
"""Measure the engine's own cost with units that do nothing and a local state repository. Needs git.

benches/units.py [--runs N] [--sizes 200 2000]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measure
from measure import Sample
from workloads import Project, run

LAYERS = 10
CONCURRENCY = 4

ENVIRONMENT = """apiVersion: gitops.nyl/v1
kind: Environment
metadata: {name: bench}
spec:
  values: {size: small}
  state:
    repository: {repoURL: ../state.git}
"""

# Each command, with the result or state that it must report for every unit.
STEPS = {
    "first reconcile": (["reconcile"], "executed"),
    "reconcile, nothing to do": (["reconcile"], "current"),
    "plan": (["plan"], "current"),
    "plan --teardown": (["plan", "--teardown"], "teardown"),
    "status": (["status"], "active"),
    "teardown --all": (["teardown", "--all"], "removed"),
}


def unit(layer: int, number: int, width: int) -> str:
    """A templated unit that depends on two of the layer below."""
    below = [f"u{layer - 1}-{other % width}" for other in (number, number + 1) if layer > 0]
    return f"""apiVersion: units.gitops.nyl/v1
kind: Command
metadata: {{name: u{layer}-{number}}}
spec:
  command: ["true", "{{{{ values.size }}}}"]
  teardown: ["true"]
  dependsOn: {json.dumps(below)}
"""


def write(root: Path, size: int) -> None:
    """The Environment `bench` and its units."""
    (root / "environment.yaml").write_text(ENVIRONMENT)
    width = size // LAYERS
    for layer in range(LAYERS):
        (root / f"layer{layer}.yaml").write_text("---\n".join(unit(layer, number, width) for number in range(width)))


def make(root: Path, size: int) -> None:
    root.mkdir()
    (root / "nyl.toml").write_text("")
    write(root, size)
    run("git", "init", "-q", "-b", "main", cwd=root)
    Project(root).commit()


def life_cycle(nyl: Path, size: int) -> dict[str, Sample]:
    samples = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "project"
        make(root, size)
        run(nyl, "state", "init", "-e", "bench", cwd=root)
        for name, (arguments, expected) in STEPS.items():
            sample = samples[name] = measure.measure([nyl, *arguments, "-e", "bench"], root)
            rows = [line.split() for line in sample.output.splitlines() if line.startswith("u")]
            if Counter(row[2] for row in rows) != {expected: size}:
                sys.exit(f"{name} did not report {size} units as {expected}:\n{sample.output[-2000:]}")
    return samples


def start_processes(count: int) -> Sample:
    argv = [str(shutil.which("true"))]
    started = time.perf_counter()
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(lambda _: subprocess.run(argv, check=True), range(count)))
    return Sample(time.perf_counter() - started, 0, "")


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs=2, default=[200, 2000], help="multiples of ten")
    arguments = parser.parse_args()
    nyl, (small, large) = measure.program(arguments.nyl), arguments.sizes
    cycles: dict[int, list[dict[str, Sample]]] = {small: [], large: []}
    for _ in range(arguments.runs):
        for size, done in cycles.items():
            done.append(life_cycle(nyl, size) | {"starting as many processes": start_processes(size)})
    rows = []
    for name in cycles[small][0]:
        few, many = (measure.median([cycle[name] for cycle in done]) for done in cycles.values())
        rows.append([name, measure.duration(few), measure.duration(many), f"{many / few:.1f}×"])
    measure.print_table(["", f"{small} units", f"{large} units", "Growth"], rows)


if __name__ == "__main__":
    main()
