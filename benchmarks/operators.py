"""Whether a profile's operators add up, and whether the gate names a layer that was made slower."""

import numpy as np

from benchmarks.rig import seconds
from tests.support import models


def sums(rig):
    for path in rig.networks or [rig.mobilenet()]:
        outcomes = []
        wall_s = seconds(
            lambda path=path, outcomes=outcomes: outcomes.append(rig.ws("profile", path, "--json", expect=None))
        )
        if outcomes[0].code:
            yield path.stem, outcomes[0].err.splitlines()[-1]
            continue
        ((network,), rows) = outcomes[0].json["networks"], outcomes[0].json["operators"]
        invoke_ms, sum_ms = network["invoke_ms"], network["operators_ms"]
        yield path.stem, f"{len(rows)} rows", f"{invoke_ms:.3g} ms", f"{sum_ms / invoke_ms - 1:+.1%}", f"{wall_s:.1f} s"


def causes(rig):
    """One convolution gets a wider kernel, in ten places, and every tensor another name."""
    old = (rig.networks or [rig.mobilenet()])[0]
    places = models.widenable_layers(old)
    for position in (places[int(at)] for at in np.linspace(0, len(places) - 1, 10)):
        new = models.widen_kernel(old, rig.ws.root / "new.tflite", position)
        (cell,) = rig.ws("gate", new, "--against", old, "--threshold", "0.5%", "--json", expect=None).json["cells"]
        first = cell["causes"][0]["index"] if cell["causes"] else None
        change = next(each["change"] for each in cell["changes"] if each["metric"] == "invoke")
        yield (
            f"operator {position}",
            f"{change:+.1%}",
            cell["verdict"],
            "named first" if first == position else f"NAMED {first}",
        )
