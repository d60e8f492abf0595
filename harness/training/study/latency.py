"""Measure each backbone on the user's targets."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.analysis.summary import summarize
from harness.commands.run import run
from harness.observer import Observer
from harness.render.remarks import problems
from harness.training.networks.backbones import BackboneSource
from harness.training.progress import Report
from harness.training.zoo import export_workload
from harness.workspace.folder import Workspace

COLUMNS = ["workload", "target", "hardware", "status", "n", "invoke_median_ms", "mean_ms", "std_ms"]


def check_targets(targets: Sequence[str]) -> None:
    """A mistyped name should not show only after hours of trials."""
    if targets:
        Workspace(Path.cwd()).targets(targets)


def measure_latency(sources: Sequence[BackboneSource], targets: Sequence[str], report: Report) -> pd.DataFrame:
    """Of the networks as `harness zoo` exports them, without decoding. It is stored like any other run."""
    with tempfile.TemporaryDirectory() as folder:
        workloads = [export_workload(source, Path(folder), report) for source in sources]
        # A bare file's row is named after it.
        files = [path.with_name(f"{path.stem}_fp32.tflite").rename(path.with_suffix(".tflite")) for path in workloads]
        report(f"measuring on {', '.join(targets)}")
        measured = run(Workspace(Path.cwd()), Observer(), files=files, targets=targets)
    for line in (*problems(measured), f"The latency run is in {measured.folder}"):
        report(line)
    return pd.DataFrame(summarize(measured))[COLUMNS].rename(columns={"workload": "backbone"})
