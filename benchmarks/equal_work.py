"""Whether the table reads equal work as equal, and a true difference as one."""

import itertools
import statistics
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.gate import tally
from benchmarks.rig import SCALING
from recipes.networks import equal_layers

_PRECISIONS = ("fp32", "fp16", "int8-weights", "int8")
_PROCESSES = 12
_TIE_TRIALS = 20


def time_outside_invoke(rig):
    """Decoding and preprocessing are the same work in every precision."""
    long_path = rig.folder / ("a-long-folder-name-" * 5)
    long_path.mkdir()
    (long_path / "python").symlink_to(sys.prefix)
    rig.ws.target("short", workdir=rig.folder / "w")
    rig.ws.target("long", workdir=long_path / "work", python=long_path / "python/bin" / Path(sys.executable).name)
    image_sets = {
        "labelled": (rig.labels.parent / "images", 90),
        "photos": (rig.photos, 30),
        "12 MP": (rig.enlarged_photos(2), 4),
    }
    models = rig.classifiers or [rig.mobilenet(2), rig.mobilenet()]
    for model, (name, (images, runs)), target in itertools.product(models, image_sets.items(), ("short", "long")):
        options = ["--precisions", ",".join(_PRECISIONS), "--runs", runs * _PROCESSES, "--processes", _PROCESSES]
        rig.ws("run", model, "--images", images, *SCALING, "--target", target, *options)
        samples = pd.DataFrame(rig.ws.rows("samples.csv")).query("spoiled == ''")
        outside_ms = samples.total_ms.astype(float) - samples.invoke_ms.astype(float)
        typical_ms = outside_ms.groupby([samples.precision, samples.input]).median().groupby("precision").mean()
        changes = [f"{each} {typical_ms[each] / typical_ms['fp32'] - 1:+.1%}" for each in _PRECISIONS[1:]]
        yield model.stem, name, f"{target} path", f"fp32 {typical_ms['fp32']:.2f} ms", *changes


def ties(rig):
    """Default runs of one file under two labels, and of a file with a tenth more layers."""
    for layers in (50, 55):
        equal_layers(rig.ws.root / f"models/{layers}.tflite", layers)
    for name, other in (("one file, two labels", "50.tflite"), ("10% more work", "55.tflite")):
        rig.ws.workload("pair", precisions={"first": "50.tflite", "second": other})
        calls, times_s = zip(*(_timed_call(rig) for _ in range(min(rig.trials, _TIE_TRIALS))), strict=True)
        yield name, tally(calls), f"median {statistics.median(times_s):.1f} s, longest {max(times_s):.1f} s"


def _timed_call(rig):
    start_s = time.perf_counter()
    is_tie = "no clear difference" in rig.ws("run").out
    is_slower = float(rig.ws.rows("summary.csv")[1]["speedup"]) < 1
    return "no clear difference" if is_tie else "slower" if is_slower else "faster", time.perf_counter() - start_s
