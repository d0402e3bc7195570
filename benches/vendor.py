#!/usr/bin/env python3
"""Measure `vendor --check` beside Nyl 0.5.9, on charts vendored from a repository on loopback. Needs helm and git.

benches/vendor.py --peer PATH --charts LIST
"""

import functools
import http.server
import re
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import measure
import workloads
from measure import Sample


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def package(charts: list[Path], folder: Path) -> dict[str, str]:
    """Make a Helm repository, and return each chart's name and version by the name of its folder."""
    workloads.run("helm", "package", *charts, "--destination", folder)
    workloads.run("helm", "repo", "index", folder)
    coordinates = {}
    for chart in charts:
        fields = re.findall(r"^(?:name|version):.*$", (chart / "Chart.yaml").read_text(), re.MULTILINE)
        coordinates[chart.name] = "\n    ".join(fields)
    return coordinates


def vendored(root: Path, program: Path, charts: list[Path], coordinates: dict[str, str], url: str) -> Path:
    """A project whose charts `program` has vendored itself."""
    project = workloads.make(root, charts=charts)
    shutil.rmtree(root / "charts")
    for name, coordinate in coordinates.items():
        file = root / "applications" / f"{name}.yaml"
        file.write_text(file.read_text().replace(f"name: ./charts/{name}", f"repository: {url}\n    {coordinate}"))
    (root / "nyl.toml").write_text('[vendor]\nmode = "required"\n')
    measure.measure([program, "vendor"], root)
    if len(list((root / "vendor").rglob("*.tgz"))) != len(charts):
        sys.exit(f"{program} did not vendor every chart")
    project.commit()
    return root


def check(program: Path, root: Path, *, cold: bool, status: int = 0) -> Sample:
    if cold:
        shutil.rmtree(root / ".nyl", ignore_errors=True)
    return measure.measure([program, "vendor", "--check", "--progress", "off"], root, status)


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--peer", type=measure.absolute, required=True, help="the program of Nyl 0.5.9")
    parser.add_argument(
        "--charts", type=measure.absolute, required=True, help="a file with a chart folder on each line"
    )
    parser.add_argument("--cold-runs", type=int, default=3)
    parser.add_argument("--runs", type=int, default=11, help="of the unchanged check")
    args = parser.parse_args()

    programs, charts = [args.peer, measure.program(args.nyl)], workloads.listed_charts(args.charts)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        coordinates = package(charts, scratch / "repository")
        handler = functools.partial(QuietHandler, directory=str(scratch / "repository"))
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}"
            sides = [(p, vendored(scratch / str(i), p, charts, coordinates, url)) for i, p in enumerate(programs)]
            server.shutdown()

        cells = []
        for cold, runs in [(True, args.cold_runs), (False, args.runs)]:
            # The programs take turns, so that a busy moment slows both.
            turns = [[check(program, root, cold=cold) for program, root in sides] for _ in range(runs)]
            theirs, ours = (measure.median(samples) for samples in zip(*turns, strict=True))
            cells.append([measure.duration(theirs), measure.beside(ours, theirs)])
            time.sleep(0.1)

        # The quick answer must still be a check.
        program, root = sides[1]
        with next((root / "vendor").rglob("*.tgz")).open("r+b") as artifact:
            artifact.write(b"\0")
        check(program, root, cold=False, status=1)

    rows = [["platform38", name, *times] for name, *times in zip(["Nyl 0.5.9", "nyl"], *cells, strict=True)]
    measure.print_table(["`vendor --check`", "Program", "Cold", "Unchanged"], rows)


if __name__ == "__main__":
    main()
