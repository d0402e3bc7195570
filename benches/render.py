#!/usr/bin/env python3
"""Measure `render-tree` beside Nyl 0.5.9: cold, unchanged, and after one Release was edited. Needs helm and git.

benches/render.py --peer PATH [--charts LIST] [--helmfile PATH] [WORKLOAD...]
"""

import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import helmfile
import measure
import workloads
from measure import Sample

WORKLOADS = ["default", "platform38", "scale10", "targets"]
PHASES = ["cold", "unchanged", "edited"]


@dataclass
class Contender:
    """A program with a project and an output folder of its own."""

    name: str
    argv: list[object]
    project: workloads.Project
    samples: dict[str, list[Sample]] = field(default_factory=dict)

    @property
    def output(self) -> Path:
        return self.project.root.with_suffix(".out")

    def render(self) -> Sample:
        return measure.measure([*self.argv, "--output-dir", self.output, "--progress", "off"], self.project.root)

    def cold(self) -> Sample:
        for folder in (self.output, self.project.root / ".nyl"):
            shutil.rmtree(folder, ignore_errors=True)
        return self.render()

    def edited(self) -> Sample:
        line = self.project.edit()
        sample = self.render()
        folder = self.output / "t0/platform" / self.project.edited_release
        if not any(line in file.read_text() for file in folder.rglob("*.yaml")):
            sys.exit(f"the edit did not reach the tree of {self.name}")
        return sample


def compare(contenders: Sequence[Contender], cold_runs: int, runs: int) -> None:
    """The programs take turns, so that a busy moment slows all of them."""
    steps = [Contender.cold, Contender.render, Contender.edited]
    for phase, step in zip(PHASES, steps, strict=True):
        if phase == "unchanged":
            # Files written a moment ago cannot be trusted by their times, and are read once more.
            time.sleep(0.1)
            for contender in contenders:
                contender.render()
        for _ in range(cold_runs if phase == "cold" else runs):
            for contender in contenders:
                contender.samples.setdefault(phase, []).append(step(contender))


def rows(workload: str, contenders: Sequence[Contender]) -> list[list[str]]:
    peer = {phase: measure.median(samples) for phase, samples in contenders[0].samples.items()}
    table = []
    for contender in contenders:
        times = {phase: measure.median(contender.samples[phase]) for phase in PHASES}
        is_peer = contender is contenders[0]
        cells = [measure.duration(t) if is_peer else measure.beside(t, peer[phase]) for phase, t in times.items()]
        memory = max(sample.peak_megabytes for sample in contender.samples["cold"])
        table.append([workload, contender.name, *cells, f"{memory:.0f} MB"])
    return table


def shared_work(nyl: Path, scratch: Path) -> str:
    project = workloads.make(scratch / "targets", targets=4)
    sample = Contender("nyl", [nyl, "render-tree", "--all-targets"], project).cold()
    rendered = re.search(r"Helm renders .*?(\d+) rendered", sample.output)
    if rendered is None or rendered[1] != "65":
        sys.exit(f"four targets should need the 65 Helm renders of one:\n{sample.output}")
    return f"Four targets, cold, with `--all-targets`: {measure.duration(sample.seconds)} and 65 Helm renders."


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"some of: {', '.join(WORKLOADS)}")
    parser.add_argument("--peer", type=measure.absolute, required=True, help="the program of Nyl 0.5.9")
    parser.add_argument("--charts", type=measure.absolute, help="a file with a chart folder on each line")
    parser.add_argument("--helmfile", type=measure.absolute, help="the program, to measure it on platform38 too")
    parser.add_argument("--cold-runs", type=int, default=3)
    parser.add_argument("--runs", type=int, default=11, help="of each other measurement")
    args = parser.parse_args()
    chosen = args.workloads or [name for name in WORKLOADS if args.charts or name != "platform38"]
    if set(chosen) - set(WORKLOADS) or ("platform38" in chosen and not args.charts):
        parser.error(f"the workloads are {', '.join(WORKLOADS)}, and platform38 needs --charts")

    nyl = measure.program(args.nyl)
    programs: dict[str, list[object]] = {"Nyl 0.5.9": [args.peer, "render-tree"], "nyl": [nyl, "render-tree"]}
    with tempfile.TemporaryDirectory() as folder:
        scratch, table = Path(folder), []
        for workload in (name for name in chosen if name != "targets"):
            charts = workloads.listed_charts(args.charts) if workload == "platform38" else []
            scale = 10 if workload == "scale10" else 1
            contenders = [
                Contender(name, argv, workloads.make(scratch / f"{workload}-{i}", charts=charts, scale=scale))
                for i, (name, argv) in enumerate(programs.items())
            ]
            compare(contenders, args.cold_runs, args.runs)
            table += rows(workload, contenders)
            if charts and args.helmfile:
                root = helmfile.make(scratch / "helmfile", charts)
                samples = [helmfile.template(args.helmfile, root) for _ in range(args.cold_runs)]
                table.append(helmfile.row(workload, samples, measure.median(contenders[0].samples["cold"])))
        measure.print_table(["Workload", "Program", "Cold", "Unchanged", "One Release edited", "Peak memory"], table)
        if "targets" in chosen:
            print(shared_work(nyl, scratch))


if __name__ == "__main__":
    main()
