"""A network whose profile is known, for every runtime and board."""

import numpy as np

from recipes.graph import GraphBuilder

HEAVY_MACS = 24 * 24 * 48 * 5 * 5 * 48


def lopsided(path):
    """Operator 1 has nearly all the work. XNNPACK does not take operator 3."""
    graph, random = GraphBuilder(), np.random.default_rng(0)
    tensor = graph.input([1, 24, 24, 3])
    for shape in ((48, 1, 1, 3), (48, 5, 5, 48), (4, 1, 1, 48)):
        tensor = graph.convolve(tensor, random.normal(size=shape) / 9, np.zeros(shape[0]))
    tensor = graph.apply("L2_NORMALIZATION", [tensor], graph.shape(tensor))
    graph.subgraph.tensors[graph.subgraph.operators[1].outputs[0]].name = "=heavy<b>"
    return graph.save(path, [graph.convolve(tensor, np.ones((2, 1, 1, 4)), np.zeros(2))])


def assert_profiles(ws, *arguments):
    found = ws("profile", lopsided(ws.root / "lopsided.tflite"), "--json", *arguments).json
    rows = found["operators"]
    assert [row["operator"] for row in rows] == [*["CONV_2D"] * 3, "L2_NORMALIZATION", "CONV_2D"]
    heaviest = max(rows, key=lambda row: row["mean_ms"])
    assert (heaviest["index"], heaviest["name"], heaviest["macs"]) == (1, "=heavy<b>", HEAVY_MACS)
    assert rows[3]["backend"] == "built-in" and not any("other outputs" in note for note in found["notes"])
    return found
