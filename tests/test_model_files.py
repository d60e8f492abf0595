"""What is read from a model's file. Small files of our own stand for each kind that is published."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from recipes.graph import GraphBuilder
from recipes.networks import equal_layers
from tests.support import models

pytestmark = pytest.mark.quick

STEP = (1 / 128, 0)


def dense_layer(weights, activations):
    graph = GraphBuilder()
    quantization = None if activations == "float32" else STEP
    source, matrix = graph.input([1, 4], activations, quantization=quantization), graph.constant(np.eye(4), weights)
    if "int" in weights:
        graph.subgraph.tensors[matrix].quantization = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
    elif weights == "float16":
        matrix = graph.apply("DEQUANTIZE", [matrix], [4, 4])
    options = schema.FullyConnectedOptionsT()
    return graph, [graph.apply("FULLY_CONNECTED", [source, matrix, -1], [1, 4], options, activations, quantization)]


def metadata_with_scaling(mean, std):
    """The tables of TFLite's metadata schema that lead to the first input's normalization."""
    builder = flatbuffers.Builder()

    def table(offsets, union_kind=0):
        builder.StartObject(8)
        builder.PrependUint8Slot(0, union_kind, 0)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        return builder.EndObject()

    options = table({at: builder.CreateNumpyVector(np.float32(each)) for at, each in enumerate((mean, std))})
    inner = table({1: options}, union_kind=1)
    for field in (4, 2, 3):  # process_units, input_tensor_metadata, subgraph_metadata
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        inner = table({field: builder.EndVector()})
    builder.Finish(inner)
    return bytes(builder.Output())


def test_inspect_counts_parameters_and_multiply_adds(ws):
    facts = ws("inspect", equal_layers(ws.root / "named_int8.tflite", 3, side=8, channels=4), "--json").json
    assert (facts["precision"], facts["parameters"], facts["macs"]) == ("fp32", 3 * (4 * 9 * 4 + 4), 3 * 64 * 4 * 9 * 4)
    assert facts["inputs"][0]["shape"] == [1, 8, 8, 4] and "[1, 8, 8, 4]" in ws("inspect", "named_int8.tflite").out


def test_every_kind_of_precision_is_told_from_the_tensors_and_runs(ws):
    kinds = {
        "fp32": ("float32", "float32"),
        "fp16": ("float16", "float32"),
        "int8-dynamic": ("int8", "float32"),
        "int8": ("int8", "int8"),
        "uint8": ("uint8", "uint8"),
        "int16x8": ("int8", "int16"),
    }
    files = []
    for number, (graph, outputs) in enumerate(dense_layer(*types) for types in kinds.values()):
        files.append(graph.save(ws.root / f"model{number}.tflite", outputs))
    ws("run", *files, "--runs", 1)
    assert [(row["precision"], row["status"]) for row in ws.rows("summary.csv")] == [(name, "ok") for name in kinds]


def test_the_scaling_in_a_files_metadata_is_used_unless_it_is_damaged(ws):
    models.plain_image(ws.root / "images/a.png", (10, 20, 30), (8, 8))
    whole = metadata_with_scaling([10, 10, 10], [1, 2, 4])
    for name, content in (("whole", whole), ("cut", whole[:20])):
        graph = GraphBuilder()
        mean_colour = graph.average(graph.input([1, 8, 8, 3]))
        graph.model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(graph.model.buffers))]
        graph.model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        graph.save(ws.root / f"{name}.tflite", [mean_colour])
    ws("predict", "whole.tflite", "--images", "images")
    assert ws.answers("whole")[0]["outputs"][0]["values"] == pytest.approx([0, 5, 5])
    assert "needs the input scaling" in ws("predict", "cut.tflite", "--images", "images", expect=2).err


def test_a_scale_for_each_channel_of_an_axis_that_is_not_there_is_refused(ws):
    graph, outputs = dense_layer("int8", "int8")
    graph.subgraph.tensors[1].quantization = schema.QuantizationParametersT(
        scale=[1.0] * 4, zeroPoint=[0] * 4, quantizedDimension=3
    )
    assert "invalid quantization" in ws("run", graph.save(ws.root / "m.tflite", outputs), expect=2).err


def test_bare_files_get_the_pipeline_that_fits(ws):
    files = {
        "classify": models.colour_classifier(ws.root / "a.tflite"),
        "detect": models.ssd_detector(ws.root / "b.tflite"),
        "tensor": equal_layers(ws.root / "c.tflite", 1, side=8, channels=3),
    }
    ws("run", *files.values(), "--images", models.colour_images(ws.root / "images"), "--runs", 1)
    assert [row["pipeline"] for row in ws.rows("summary.csv")] == list(files)
