"""Tiny models whose right answers are known, and images to go with them."""

import wave

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from flatbuffers import Builder, flexbuffers
from PIL import Image

from harness.tflite.editing import Editable
from harness.tflite.metadata import with_appended
from recipes.graph import GraphBuilder

RED, GREEN, BLUE = (230, 20, 20), (20, 230, 20), (20, 20, 230)


def echo(path, shape, dtype="float32", quantization=None):
    """Gives back its input, so that a test sees exactly what a pipeline fed it."""
    graph = GraphBuilder()
    source = graph.input(shape, dtype, "x", quantization)
    flat = graph.apply("RESHAPE", [source, graph.constant([1, 1, -1], "int32")], [1, 1, 1], None, dtype, quantization)
    return graph.save(
        path,
        [flat, graph.apply("SHAPE", [source], [len(shape)], schema.ShapeOptionsT(schema.TensorType.INT32), "int32")],
    )


def colour_classifier(path, weights=None, side=16, softmax=True):
    """By default the class is the strongest of red, green and blue."""
    weights = np.eye(3) * 4 if weights is None else np.array(weights, float)
    graph = GraphBuilder()
    # Wide enough for the quantizer to take it for weights.
    widened = graph.convolve(
        graph.input([1, side, side, 3]), np.tile(np.eye(3), (128, 1))[:, None, None, :], np.ones(384)
    )
    logits = graph.dense(graph.average(widened), np.tile(weights, 128) / 128, -weights.sum(axis=1))
    return graph.save(path, [graph.softmax(logits) if softmax else logits])


def red_or_green(path, **options):
    """[negative, positive], where green is positive."""
    return colour_classifier(path, [[4, 0, 0], [0, 4, 0]], **options)


def _constant_outputs(graph, *arrays):
    """They hang on the input, as a runtime wants of outputs."""
    zero = graph.apply("MUL", [graph.average(graph.input([1, 16, 16, 3]), (1, 2, 3)), graph.constant([0])], [1])
    return [graph.apply("ADD", [graph.constant(each), zero], list(np.shape(each))) for each in arrays]


# Centre y, centre x, height and width. The second nearly repeats the first; the last scores too low.
ANCHORS = np.array(
    [[0.5, 0.25, 1, 0.5], [0.5, 0.26, 1, 0.5], [0.25, 0.875, 0.5, 0.25], [0.8, 0.8, 0.1, 0.1]], "float32"
)
SCORES = np.array([[[0, 0.9, 0], [0, 0.8, 0], [0, 0.1, 0.7], [0, 0.2, 0]]])
DETECTED = [([0, 0, 0.5, 1], 0.9, 0), ([0.75, 0, 1, 0.5], 0.7, 1)]


def raw_detector(path):
    graph = GraphBuilder()
    logits = np.log(SCORES.clip(1e-6) / (1 - SCORES))
    np.save(path.with_name("anchors.npy"), ANCHORS)
    return graph.save(path, _constant_outputs(graph, logits, np.zeros((1, 4, 4))))


def ssd_detector(path, order=(0, 1, 2, 3)):
    """With TFLite's own operator. TensorFlow 2 orders the outputs (2, 0, 3, 1)."""
    graph = GraphBuilder()
    inputs = [*_constant_outputs(graph, np.zeros((1, 4, 4)), SCORES), graph.constant(ANCHORS)]
    outputs = [graph.tensor([]) for _ in range(4)]
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 2, "nms_score_threshold": 0.01}
    options |= {"nms_iou_threshold": 0.6, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    graph.operator("TFLite_Detection_PostProcess", inputs, outputs, custom_options=flexbuffers.Dumps(options))
    return graph.save(path, [outputs[position] for position in order])


def embedding(path, rows=7):
    graph = GraphBuilder()
    table = graph.constant(np.arange(rows).reshape(rows, 1))
    looked_up = graph.apply("GATHER", [table, graph.input([1, 200], "int32")], [1, 200, 1], schema.GatherOptionsT())
    return graph.save(path, [looked_up])


def two_signatures(path):
    graph = GraphBuilder()
    for name, operator in (("add", "ADD"), ("multiply", "MUL")):
        if name != "add":
            graph.begin_subgraph()
        graph.finish_subgraph([graph.apply(operator, [graph.input([2], name=each) for each in "ab"], [2])], name)
    return graph.save(path)


def _recurrent_layer(graph):
    """Its state adds up every input that it has seen."""
    one, state = graph.constant([[1]]), graph.tensor([1, 1], variable=True)
    inputs = [graph.input([1, 1]), one, one, graph.constant([0]), state]
    return graph.apply("RNN", inputs, [1, 1], schema.RNNOptionsT())


def recurrent(path):
    graph = GraphBuilder()
    return graph.save(path, [_recurrent_layer(graph)])


def custom_operator(path, name):
    graph = GraphBuilder()
    return graph.save(path, [graph.apply(name, [graph.input([1, 4])], [1, 4])])


def plain_image(path, colour, size=(40, 30), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path, **options)
    return path


def colour_images(folder, count=3):
    """Red, green and blue in turn, each a little different."""
    for number in range(count):
        plain_image(folder / f"{number:03}.png", (RED, GREEN, BLUE)[number % 3], (40 + number, 30))
    return folder


def accumulator(path):
    """Its resource variable starts at 10, and adds up every input that it has seen."""
    graph = GraphBuilder()

    def handle():
        return graph.apply("VAR_HANDLE", [], [], schema.VarHandleOptionsT(container="", sharedName="sum"), "resource")

    source = graph.input([1, 1])
    graph.operator("CALL_ONCE", [], [], schema.CallOnceOptionsT(initSubgraphIndex=1))
    variable = handle()
    total = graph.apply("ADD", [graph.apply("READ_VARIABLE", [variable], [1, 1]), source], [1, 1])
    graph.operator("ASSIGN_VARIABLE", [variable, total], [])
    graph.finish_subgraph([graph.apply("MUL", [total, graph.constant([[1]])], [1, 1])])
    graph.begin_subgraph()
    graph.operator("ASSIGN_VARIABLE", [handle(), graph.constant([[10]])], [])
    graph.finish_subgraph([])
    return graph.save(path)


def recurrent_second_signature(path):
    graph = GraphBuilder()
    graph.finish_subgraph([graph.apply("ABS", [graph.input([1, 1])], [1, 1])], "other")
    graph.begin_subgraph()
    graph.finish_subgraph([_recurrent_layer(graph)], "step")
    return graph.save(path)


def regressor(path, shape, factor=1.0, outputs=4):
    """Its outputs are `factor` times 1, 2, 3... times the input's mean."""
    graph = GraphBuilder()
    flat = graph.apply("RESHAPE", [graph.input(shape), graph.constant([1, -1], "int32")], [1, int(np.prod(shape))])
    weights = np.arange(1, outputs + 1)[:, None] * np.full(np.prod(shape), factor / np.prod(shape))
    return graph.save(path, [graph.dense(flat, weights, np.zeros(outputs))])


def dynamic_dense(path):
    """Dynamic-range weights with a scale for each channel, for which tflite-runtime 2.14 and older give zeros."""
    graph, random = GraphBuilder(), np.random.default_rng(0)
    weights = graph.constant(random.integers(-127, 128, (16, 64)), "int8")
    scales = random.uniform(0.01, 0.02, 16).tolist()
    graph.subgraph.tensors[weights].quantization = schema.QuantizationParametersT(scale=scales, zeroPoint=[0] * 16)
    inputs = [graph.input([1, 64]), weights, graph.constant(np.ones(16))]
    return graph.save(path, [graph.apply("FULLY_CONNECTED", inputs, [1, 16], schema.FullyConnectedOptionsT())])


def add_metadata(path, mean, std, labels=""):
    """TFLite metadata with an input scaling and a label file. The numbers are positions in metadata_schema.fbs."""
    builder = Builder()

    def table(offsets, **kinds):
        builder.StartObject(7)
        for position, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(position, offset, 0)
        if kinds:
            builder.PrependUint8Slot(kinds["position"], kinds["kind"], 0)
        return builder.EndObject()

    def one(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    scaling = table({at: builder.CreateNumpyVector(np.float32([value])) for at, value in enumerate((mean, std))})
    source = table({4: one(table({1: scaling}, position=0, kind=1))})
    output = table({6: one(table({0: builder.CreateString("labels.txt")}, position=2, kind=2))})
    builder.Finish(table({3: one(table({2: one(source), 3: one(output)}))}))
    model = flatbuffer_utils.read_model(str(path))
    model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers))]
    model.buffers.append(schema.BufferT(data=np.frombuffer(builder.Output(), np.uint8)))
    content = bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    path.write_bytes(with_appended(content, {"labels.txt": labels.encode()}))


def pitch_classifier(path):
    """[low, high], by which half of 32 bands holds more."""
    graph = GraphBuilder()
    widened = graph.dense(graph.input([1, 32]), np.tile(np.eye(32), (32, 1)), np.zeros(1024))
    return graph.save(path, [graph.dense(widened, np.tile(np.eye(2).repeat(16, axis=1), 32) / 32, np.zeros(2))])


def tone(path, hertz):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((np.sin(np.arange(16000) * 2 * np.pi * hertz / 16000) * 9000).astype("<i2").tobytes())


def widenable_layers(path):
    model = Editable(path.read_bytes())
    return [
        position
        for position, operator in enumerate(model.operators)
        if model.kind(operator) in ("CONV_2D", "DEPTHWISE_CONV_2D")
        and model.shape(operator.inputs[0])[1:3] == model.shape(operator.outputs[0])[1:3]
    ]


def widen_kernel(source, path, position):
    """A rim of zeros makes one layer slower, with the same answers. Every tensor is renamed, as by another export."""
    model = Editable(source.read_bytes())
    operator = model.operators[position]
    rim = 1 if model.kind(operator) == "CONV_2D" else 2
    weights = np.pad(model.values(operator.inputs[1]), [(0, 0), (rim, rim), (rim, rim), (0, 0)])
    model.set_values(operator.inputs[1], weights)
    model.tensors[operator.inputs[1]].shape, operator.builtinOptions.padding = weights.shape, schema.Padding.SAME
    for number, tensor in enumerate(model.tensors):
        tensor.name = f"renamed_{number}"
    path.write_bytes(model.content())
    return path
