#!/usr/bin/env python3
"""Measure `render-tree --watch`: from a save until the tree has it, and memory over many saves. Needs Linux and git.

benches/watch.py [--charts LIST] [--edits 1000]
"""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import measure
import workloads

LARGE_RELEASE = "argo-cd"
# Time for the watch to finish with one save, as it has between a person's.
PAUSE = 0.02


class Watch:
    def __init__(self, nyl: Path, project: workloads.Project, targets: int = 1) -> None:
        self.project = project
        self.targets = targets
        self.output = project.root.with_suffix(".out")
        self.argv: list[object] = [
            nyl,
            "render-tree",
            "--all-targets",
            "--output-dir",
            self.output,
            "--progress",
            "off",
        ]
        self.process = subprocess.Popen(
            [*map(str, self.argv), "--watch"],
            cwd=project.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.read_until("Watching")

    def read_until(self, text: str) -> None:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            if "nothing was written" in line:
                break
            if text in line:
                return
        self.process.kill()
        sys.exit(f"the watch failed before it said {text!r}")

    def prepare(self, release: str) -> tuple[Path, str, str]:
        """A Release's file, its text with a new Pod annotation, and the line that must reach the tree."""
        self.project.edits += 1
        file = self.project.root / "applications" / f"{release}.yaml"
        line = f"revision: w{self.project.edits}"
        text = file.read_text().replace(
            "global: {}", "global: {podAnnotations: {revision: w0}}", release == LARGE_RELEASE
        )
        return file, re.sub(r"revision: [rw]\d+", line, text), line + "\n"

    def save(self, release: str) -> float:
        """The seconds from opening the file until the watch reports the change, which it does after writing it."""
        file, text, line = self.prepare(release)
        time.sleep(PAUSE)
        started = time.perf_counter()
        file.write_text(text)
        for _ in range(self.targets):
            self.read_until(" changed (")
        seconds = time.perf_counter() - started
        if not any(
            line in found.read_text() for found in (self.output / "t0/platform" / release).glob("*.apps/**/*.yaml")
        ):
            self.process.kill()
            sys.exit(f"the edit of {release} did not reach the tree")
        return seconds

    def save_and_run(self, release: str) -> float:
        """The same without a watch."""
        file, text, _ = self.prepare(release)
        file.write_text(text)
        return measure.measure(self.argv, self.project.root).seconds

    def megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def idle_share(self, seconds: float) -> float:
        def busy() -> float:
            fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
            return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

        before = busy()
        time.sleep(seconds)
        return (busy() - before) / seconds

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.communicate()


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--charts", type=measure.absolute, help="a file with a chart folder on each line")
    parser.add_argument("--edits", type=int, default=1000)
    args = parser.parse_args()
    nyl, charts = measure.program(args.nyl), workloads.listed_charts(args.charts) if args.charts else []

    with tempfile.TemporaryDirectory() as folder:
        project = workloads.make(Path(folder) / "project", charts=charts)
        watch, small = Watch(nyl, project), project.edited_release
        times: dict[str, list[float]] = {small: []}
        memory = {}
        for count in range(1, args.edits + 1):
            times[small].append(watch.save(small))
            if count % max(args.edits // 10, 1) == 0:
                memory[count] = watch.megabytes()
        if any(chart.name == LARGE_RELEASE for chart in charts):
            times[LARGE_RELEASE] = [watch.save(LARGE_RELEASE) for _ in range(21)]
        idle = watch.idle_share(10)
        watch.stop()

        rows = []
        for release, seconds in times.items():
            alone = statistics.median(watch.save_and_run(release) for _ in range(11))
            slow = statistics.quantiles(seconds, n=20)[-1]
            cells = [measure.beside(statistics.median(seconds), alone), measure.duration(slow), measure.duration(alone)]
            rows.append([f"`{release}`", str(len(seconds)), *cells])
    measure.print_table(["Release edited", "Saves", "Median", "95th percentile", "A new `render-tree`"], rows)
    measure.print_table(["Saves", *map(str, memory)], [["Memory, MB", *(f"{size:.0f}" for size in memory.values())]])
    print(f"Idle, it takes {idle:.1%} of a core.")


if __name__ == "__main__":
    main()
