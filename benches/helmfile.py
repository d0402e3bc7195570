"""`helmfile template` on the charts of a workload. It has no cache, so every run of it is cold."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import measure
import workloads


def make(root: Path, charts: Sequence[Path]) -> Path:
    """The same releases and capabilities as `workloads.make` gives these charts."""
    for chart in charts:
        shutil.copytree(chart, root / "charts" / chart.name)
    releases = [{"name": chart.name, "namespace": chart.name, "chart": f"./charts/{chart.name}"} for chart in charts]
    state = {"kubeVersion": "1.33.0", "apiVersions": workloads.API_VERSIONS, "releases": releases}
    # helmfile looks for its keys at the start of a line, and so takes no plain JSON.
    (root / "helmfile.yaml").write_text("".join(f"{key}: {json.dumps(value)}\n" for key, value in state.items()))
    return root


def template(program: Path, root: Path) -> measure.Sample:
    output = root.with_suffix(".out")
    shutil.rmtree(output, ignore_errors=True)
    return measure.measure([program, "template", "--skip-deps", "--include-crds", "--output-dir", output], root)


def row(workload: str, samples: Sequence[measure.Sample], peer_seconds: float) -> list[str]:
    memory = max(sample.peak_megabytes for sample in samples)
    cold = measure.beside(measure.median(samples), peer_seconds)
    return [workload, "helmfile template", cold, "as cold", "as cold", f"{memory:.0f} MB"]
