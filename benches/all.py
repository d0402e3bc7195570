#!/usr/bin/env python3
"""Run every benchmark of docs/performance.md, one after the other, and print their tables.

benches/all.py --peer PATH --charts LIST [--roots LIST]
"""

import os
import shutil
import subprocess
import sys

import measure


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--peer", type=measure.absolute, required=True, help="the program of Nyl 0.5.9")
    parser.add_argument("--charts", type=measure.absolute, required=True, help="a file with platform38's folders")
    parser.add_argument("--roots", type=measure.absolute, help="a file with the folders of kustomizations")
    args = parser.parse_args()

    nyl = measure.program(args.nyl)
    tools = [str(measure.ROOT / "scripts/tools"), "helm", "helmfile", "kustomize", "tofu", "terragrunt"]
    os.environ["PATH"] = subprocess.run(tools, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    peer, charts = ["--peer", args.peer], ["--charts", args.charts]
    benchmarks = {
        "render": [*peer, *charts, "--helmfile", shutil.which("helmfile")],
        "watch": charts,
        "kustomize": ["--roots", args.roots] if args.roots else [],
        "validation": charts,
        "vendor": [*peer, *charts],
        "publish": [*peer, *charts],
        "units": [],
        "terragrunt": [],
        "previews": [],
        "growth": [],
    }
    for name, arguments in benchmarks.items():
        print(f"## {name}\n", flush=True)
        argv = [sys.executable, measure.ROOT / "benches" / f"{name}.py", "--nyl", nyl, *arguments]
        subprocess.run([str(a) for a in argv], check=True)
        print(flush=True)


if __name__ == "__main__":
    main()
