#!/usr/bin/env python3
"""Measure the listing of many previews whose state is in the project's origin. Needs git.

benches/previews.py [--runs N] [--count 200]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import measure
from workloads import Project, run

SOURCE = """apiVersion: gitops.nyl/v1
kind: EnvironmentTemplate
metadata: {name: preview}
spec: {ttl: 7d, allowTeardown: true, allowUnprotectedSource: true}
---
apiVersion: units.gitops.nyl/v1
kind: Command
metadata: {name: app}
spec: {command: ["true"], teardown: ["true"]}
"""


def make(root: Path, nyl: Path, count: int) -> None:
    origin = root.parent / "origin.git"
    root.mkdir()
    (root / "nyl.toml").write_text("")
    (root / "preview.yaml").write_text(SOURCE)
    run("git", "init", "-q", "--bare", origin, cwd=root)
    run("git", "init", "-q", "-b", "main", cwd=root)
    run("git", "remote", "add", "origin", f"file://{origin}", cwd=root)
    Project(root).commit()
    for number in range(count):
        run(nyl, "reconcile", "-e", f"pr-{number}", "--template", "preview", cwd=root)


def count_requests(argv: list[object], root: Path) -> list[int]:
    """Returns the number of fetches, and that of all requests to the origin."""
    trace = root.parent / "trace"
    os.environ["GIT_TRACE"] = str(trace)
    measure.measure(argv, root)
    del os.environ["GIT_TRACE"]
    text = trace.read_text()
    trace.unlink()
    return [text.count(f"built-in: git {command}") for command in ("fetch", "upload-pack")]


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    nyl = measure.program(arguments.nyl)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "project"
        make(root, nyl, arguments.count)
        listing: list[object] = [nyl, "get", "environments", "-o", "json"]
        items = json.loads(measure.measure(listing, root).output)["items"]
        if sum(item["state"] == "active" for item in items) != arguments.count:
            sys.exit(f"the listing does not have {arguments.count} previews")
        sweep: list[object] = [nyl, "reconcile", "--template", "preview"]
        rows = []
        for name, argv in [("get environments", listing), ("reconcile --template, none expired", sweep)]:
            seconds = measure.median([measure.measure(argv, root) for _ in range(arguments.runs)])
            rows.append([name, measure.duration(seconds), *map(str, count_requests(argv, root))])
    measure.print_table([f"{arguments.count} previews", "Time", "Fetches", "Requests"], rows)


if __name__ == "__main__":
    main()
