"""The gate against each kind of change that makes a 10 ms pipeline 10% slower, at the default threshold."""

import shutil
import statistics
import sys
import time

from benchmarks.gate import model_of_10_ms, tally, under
from tests.support import pipelines

_TRIALS = 10
_WORTH = 0.1


def kinds(share_ms):
    """The settings of tests/support/pipelines.py that add `share_ms` to the mean call."""
    return {
        "stall, every 50th call": {"stall_every": 50, "stall_ms": 50 * share_ms},
        "stall, every 300th call": {"stall_every": 300, "stall_ms": 300 * share_ms},
        "stalls at random, 1 in 50": {"stall_chance": 1 / 50, "stall_ms": 50 * share_ms},
        "drift, over 500 calls": {"drift_ms": share_ms / 250},
        "a helper process": {"helper_ms": share_ms},
        "a fifth of the inputs": {"fifth_ms": 5 * share_ms},
    }


def every_kind(rig):
    ws = rig.ws
    shutil.copyfile(model_of_10_ms(rig), ws.root / "models/net.tflite")
    pipelines.changeable(ws)
    ws("run")
    yield "the baseline", f"{(baseline_ms := rig.summary('median_ms')):.1f} ms"
    ws.commit()
    for condition in rig.conditions:
        for name, settings in kinds(baseline_ms * _WORTH).items():
            pipelines.changeable(ws, **settings)
            verdicts, seconds = [], []
            with under(rig, condition):
                for _ in range(min(rig.trials, _TRIALS)):
                    start_s = time.perf_counter()
                    (cell,) = ws("gate", "--against", "main", "--json", expect=None).json["cells"]
                    verdicts.append(cell["verdict"])
                    seconds.append(time.perf_counter() - start_s)
                    print(
                        condition, name, f"{seconds[-1]:.0f} s", cell["processes"], cell["changes"][0], file=sys.stderr
                    )
            yield condition, name, tally(verdicts), f"median {statistics.median(seconds):.0f} s"
