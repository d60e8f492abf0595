"""An int8 that keeps its answers, the layers that cost it some, and the mix that keeps more."""

import hashlib

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import api
from harness.tflite.editing import Editable, Runner
from harness.tflite.int8.equalization import equalize
from harness.tflite.int8.linear import linear_layers
from harness.tflite.quantize import quantize
from recipes.graph import GraphBuilder
from tests.support import models

SHAPE = (1, 8, 8, 4)


def samples(count, seed):
    return [[each] for each in np.random.default_rng(seed).uniform(0, 1, (count, *SHAPE)).astype("float32")]


def arrays(folder, count, seed=0):
    folder.mkdir()
    for number, (values,) in enumerate(samples(count, seed)):
        np.save(folder / f"{number}.npy", values)
    return folder


def uneven(path):
    """As batch norms leave a MobileNet: channels of very unlike sizes, which the next layer evens out."""
    graph, random, sizes = GraphBuilder(), np.random.default_rng(0), np.geomspace(0.01, 1, 32)
    tensor = graph.convolve(
        graph.input(SHAPE), random.normal(size=(32, 3, 3, 4)) * sizes[:, None, None, None] / 4, sizes
    )
    tensor = graph.convolve(tensor, random.normal(size=(1, 3, 3, 32)) / sizes / 4, np.ones(32), depthwise=True)
    skipped = graph.convolve(tensor, random.normal(size=(32, 1, 1, 32)) / 6, np.zeros(32), relu6=False)
    tensor = graph.convolve(
        skipped, random.normal(size=(32, 1, 1, 32)) * sizes[:, None, None, None], sizes, relu6=False
    )
    tensor = graph.apply("ADD", [tensor, skipped], graph.shape(tensor), schema.AddOptionsT())
    return graph.save(path, [graph.convolve(tensor, random.normal(size=(8, 1, 1, 32)), np.zeros(8), 2, relu6=False)])


def outputs(content, inputs):
    model, runner = Editable(content), Runner(content)
    return np.array(
        [model.real(model.outputs[0], runner.run([model.stored(model.inputs[0], x)])[0]) for (x,) in inputs]
    )


@pytest.mark.parametrize(("count", "largest_share"), [(60, 0.5), (1, 1.1)])
def test_int8_is_more_faithful_than_plain_rounding_with_the_same_operators_and_size(ws, count, largest_share):
    model = uneven(ws.root / "net.tflite")
    ws("quantize", model, "--inputs", arrays(ws.root / "inputs", count), "--precisions", "int8")
    ours, plain = (ws.root / "quantized/net_int8.tflite").read_bytes(), quantize(model, "int8", 0, samples(count, 0))
    exact, *found = (outputs(each, samples(50, 1)) for each in (model.read_bytes(), ours, plain))
    own_error, plain_error = (np.linalg.norm(each - exact) for each in found)
    assert own_error < plain_error * largest_share
    assert len(ours) == pytest.approx(len(plain), rel=0.02)
    own, other = (list(map(each.kind, each.operators)) for each in map(Editable, (ours, plain)))
    assert own == other


def test_agreement_and_floors_leave_out_the_inputs_that_int8_was_fitted_to(ws):
    """The others have one label, and the fitted ones the other, so the floor tells which were counted."""
    ws.workload("net", models.colour_classifier(ws.root / "models/net.tflite").name)
    ws.commit()
    (ws.root / "models/images").mkdir()
    paths = [models.plain_image(ws.root / f"models/images/{at}.png", (150 + at, 0, 0)) for at in range(10)]
    paths.sort(key=lambda path: hashlib.sha256(path.read_bytes()).hexdigest())
    rows = [f"images/{path.name},{'green' if at < 5 else 'red'}" for at, path in enumerate(paths)]
    ws.write("models/labels.csv", "\n".join(["file,label", *rows]))
    settings = {"images": "images", "labels": "labels.csv", "classes": ["red", "green", "blue"], "quantize": ["int8"]}
    ws.workload("net", "net.tflite", input={"mean": 0, "std": 255}, gate={"min_accuracy": 0.4}, **settings)
    ws.commit()
    assert ws("quantize", "--json").json[0]["agreement_on"] == "5 unfitted inputs"
    found = ws("evaluate", "--json")
    assert found.json["accuracy"][1]["agreement_low"] == pytest.approx(0.566, abs=0.001)  # Wilson's, for 5 of 5
    cells = ws("gate", "--against", "HEAD", "--threshold", "900%", "--json").json["cells"]
    assert [cell["checks"][0]["value"] for cell in cells] == [0.5, 1]


@pytest.mark.quick
def test_equalizing_changes_the_weights_but_not_the_function(tmp_path):
    content = uneven(tmp_path / "net.tflite").read_bytes()
    equalize(model := Editable(content), samples(20, 0))
    assert model.content() != Editable(content).content()
    assert outputs(model.content(), samples(20, 0)) == pytest.approx(outputs(content, samples(20, 0)), abs=1e-3)


@pytest.mark.quick
@settings(max_examples=40)
@given(st.data(), st.booleans(), st.sampled_from([1, 2]), st.sampled_from([schema.Padding.SAME, schema.Padding.VALID]))
def test_patches_times_weights_are_what_the_runtime_computes(data, depthwise, groups, padding):
    height, width, stride_h, stride_w = (data.draw(st.integers(1, 3)) for _ in range(4))
    shape = (1, height, width, 4 * groups) if depthwise else (6, height, width, 4 // groups)
    graph, weights = GraphBuilder(), np.random.default_rng(0).normal(size=shape)
    output = graph.convolve(graph.input(SHAPE), weights, np.zeros(shape[3 * depthwise]), 1, depthwise, relu6=False)
    options = graph.subgraph.operators[0].builtinOptions
    options.strideH, options.strideW, options.padding = stride_h, stride_w, padding
    options.dilationHFactor, options.depthMultiplier = data.draw(st.integers(1, 2)), groups
    graph.finish_subgraph([output])
    content = bytes(models.flatbuffer_utils.convert_object_to_bytearray(graph.model))
    (layer,), (sample,) = linear_layers(Editable(content)).values(), samples(1, 0)
    sums = layer.patches(sample[0], 0, 1) @ layer.as_matrices(weights).transpose(0, 2, 1)
    by_channel, (expected,) = sums.transpose(1, 0, 2).reshape(sums.shape[1], -1), Runner(content).run(sample)
    assert np.sort(by_channel, 0) == pytest.approx(np.sort(expected.reshape(by_channel.shape), 0), abs=1e-4)


def swamped(path):
    """Operator 1 adds an offset to half its channels, which leaves the others two steps; operator 2 ignores those."""
    graph, random, offsets = GraphBuilder(), np.random.default_rng(0), np.repeat([0, 300], 16)
    tensor = graph.convolve(graph.input(SHAPE), random.normal(size=(32, 3, 3, 4)) / 4, np.ones(32))
    tensor = graph.apply("ADD", [tensor, graph.constant(offsets)], graph.shape(tensor), schema.AddOptionsT())
    weights = random.normal(size=(32, 1, 1, 32)) * (offsets == 0) / 4
    tensor = graph.convolve(tensor, weights, np.ones(32))
    return graph.save(path, [graph.convolve(tensor, random.normal(size=(8, 1, 1, 32)), np.zeros(8), relu6=False)])


def test_explain_ranks_the_guilty_layer_first_and_writes_nothing(ws):
    model, inputs = swamped(ws.root / "net.tflite"), arrays(ws.root / "inputs", 30)
    first, *others = api.quantize(model, inputs=inputs, explain=True, workspace=ws.root).to_dict("records")
    assert (first["index"], first["operator"]) == (1, "ADD") and np.isnan(first["weights_error"])
    assert len(others) == 4 and all(0 < each["error"] < first["error"] / 5 for each in others)
    assert ws("quantize", model, "--inputs", inputs, "--explain").out.splitlines()[3].split()[:2] == ["1", "ADD"]
    assert not (ws.root / "quantized").exists()


def test_min_agreement_keeps_only_the_guilty_layers_in_float(ws):
    model, inputs = swamped(ws.root / "net.tflite"), arrays(ws.root / "inputs", 90)
    (row,) = ws("quantize", model, "--inputs", inputs, "--min-agreement", "90%", "--json").json
    assert [layer.split()[0] for layer in row["float_layers"]] == ["ADD", "CONV_2D"]
    assert (row["precision"], row["agreement_on"]) == ("int8-mixed", "30 unseen inputs") and row["agreement"] > 0.9
    others = arrays(ws.root / "others", 20, seed=1)
    scores = ws("evaluate", model, *row["files"], "--inputs", others, "--precisions", "fp32,int8,int8-mixed", "--json")
    agreement = {(each["workload"], each["precision"]): each.get("agreement") for each in scores.json["accuracy"]}
    assert agreement["net", "int8"] < 0.9 < agreement["net", "int8-mixed"]

    easy = ws("quantize", model, "--inputs", inputs, "--min-agreement", "1%")
    assert "no layer in float" in easy.err and "net_int8.tflite" in easy.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--precisions", "int16x8"], "int16x8 cannot be made from fp32"),
        (["--precisions", "int8-mixed"], "--min-agreement 95%"),
        (["--explain"], "needs real inputs"),
        (["--explain", "--min-agreement", "9%"], "writes no file"),
        (["--min-agreement", "95"], "is not a share"),
        (["--min-agreement", "95%", "--precisions", "fp16"], "about int8 alone"),
        (["--min-agreement", "95%", "--inputs", "few"], "needs 60 different inputs"),
    ],
)
def test_what_cannot_be_made_is_refused_with_its_cause(ws, arguments, message):
    arrays(ws.root / "few", 9)
    assert message in ws("quantize", uneven(ws.root / "net.tflite"), *arguments, expect=2).err


def test_a_text_model_that_averages_over_a_scalar_axis_is_fitted(ws, shared_data):
    (ws.root / "texts").mkdir()
    for number, words in enumerate(np.random.default_rng(0).integers(0, 900, (10, 1, 256), "int32")):
        np.save(ws.root / f"texts/{number}.npy", words)
    said = ws("quantize", shared_data / "tflite/movie_review_int32.tflite", "--inputs", "texts", "--precisions", "int8")
    assert "plainly rounded" not in said.err and "5 unfitted inputs" in said.out
