"""Joins a model file and the workload's [input] settings into what the agent needs to run it."""

import contextlib
import math

from harness.agent.job import SINGLE_ROLE, YOLO_BOXES, InputSpec, NetworkSpec, OutputSpec, TensorSpec
from harness.errors import UsageError
from harness.files import StoredFile
from harness.pipelines import kind_of
from harness.plan.image_input import image_geometry, image_spec, yolo_settings
from harness.tflite import contents, roles, yolo
from harness.tflite.graph import Graph, Signature, Tensor
from harness.tflite.metadata import label_text
from harness.tflite.model import Model
from harness.workspace.class_names import parse_class_names
from harness.workspace.reading import suggest
from harness.workspace.workload import InputSettings, ModelFile, Workload

MAX_INPUT_VALUES = 500_000_000
_IMAGE_TYPES = ("float32", "float16", "float64", "int8", "uint8", "int16")
_INPUT_TYPES = (*_IMAGE_TYPES, "int32", "int64", "uint16", "uint32", "uint64", "bool", "complex64", "string")


def load_model(workload: Workload, role: str, source: ModelFile, original: Model | None = None) -> Model:
    """A file quantized from `original` is fed exactly as that is."""
    graph = Graph(source.path, source.shown_as)
    if reason := contents.why_it_cannot_run(graph):
        raise UsageError(f"{source.shown_as} cannot run. {reason}")
    signature = _signature(graph, workload.signature)
    subgraph, file = graph.subgraphs[signature.subgraph], StoredFile.of(source.path)
    outputs = [
        OutputSpec(**_tensor_spec(name, tensor, tensor.shape), is_probability=roles.is_probability(subgraph, tensor))
        for name, tensor in signature.outputs.items()
    ]
    variables, initializers = [each for each in subgraph.tensors if each.is_variable], roles.state_initializers(graph)
    stateful = bool(variables or initializers)
    spec = NetworkSpec(file=file.key, subgraph=signature.subgraph, stateful=stateful, inputs=[], outputs=outputs)
    if initializers:
        spec["initializers"] = initializers
    if variables and signature.subgraph:
        spec["variables"] = [_tensor_spec(each.name, each, each.shape) for each in variables]
    model = Model(role, graph, file, contents.precision(graph), signature, spec)
    model.yolo = original.yolo if original else _yolo(workload, model)
    model.class_names = original.class_names if original else _class_names(model)
    if len(graph.signatures) > 1 and not workload.signature:
        others = ", ".join(each.name or "" for each in graph.signatures if each is not signature)
        model.notes.append(f"the signature `{signature.name}` is timed. Choose another with --signature: {others}.")
    for position, (name, tensor) in enumerate(signature.inputs.items()):
        settings = workload.input
        for key in (role, tensor.name, name):
            settings = settings.overridden_by(workload.named_inputs.get(key))
        if model.yolo and not workload.code:  # which would not know how to map its boxes back
            settings = yolo_settings(model.yolo, settings)
        spec["inputs"].append(
            _input_spec(model, position, name, tensor, settings, kind_of(workload.pipeline).needs_images)
        )
    if original:
        model.assumed_scaling, model.image_notes = original.assumed_scaling, original.image_notes
        for derived, first in zip(spec["inputs"], original.spec["inputs"], strict=True):
            derived["image"], derived["generated_range"] = first["image"], first["generated_range"]
    return model


def _yolo(workload: Workload, model: Model) -> yolo.Yolo | None:
    found, boxes = yolo.recognise(model.graph, model.subgraph), workload.detect.boxes
    if boxes in YOLO_BOXES and model.role in (SINGLE_ROLE, "detector"):
        is_suppressed = boxes == "yolo-nms" and len(model.spec["outputs"]) == 1
        return (found or yolo.Yolo("detect", None))._replace(boxes=boxes, is_suppressed=is_suppressed)
    return found


def _class_names(model: Model) -> tuple[str, ...]:
    if model.yolo and model.yolo.names:
        return model.yolo.names
    with contextlib.suppress(UsageError):
        return parse_class_names(label_text(model.graph) or "", model.graph.shown_as)
    return ()


def _signature(graph: Graph, wanted: str | None) -> Signature:
    by_name = {each.name or "": each for each in graph.signatures}
    if wanted and wanted not in by_name:
        raise UsageError(f"{graph.shown_as} has no signature `{wanted}`. {suggest(wanted, filter(None, by_name))}")
    return by_name.get(wanted or "serving_default") or min(graph.signatures, key=lambda each: each.subgraph)


def _tensor_spec(name: str, tensor: Tensor, shape: tuple[int, ...]) -> TensorSpec:
    is_quantized = len(tensor.scales) == 1 and "int" in tensor.dtype
    return TensorSpec(
        name=name,
        index=tensor.number,
        dtype="S" if tensor.dtype == "string" else tensor.dtype,
        shape=list(shape),
        scale=tensor.scales[0] if is_quantized else 0.0,
        zero_point=tensor.zero_point,
    )


def _input_spec(
    model: Model, position: int, name: str, tensor: Tensor, settings: InputSettings, needs_image: bool
) -> InputSpec:
    if tensor.dtype not in _INPUT_TYPES:
        raise UsageError(f"{model.graph.shown_as}: its input `{name}` is {tensor.dtype}, which Python cannot feed.")
    shape = _shape(model, name, tensor, settings.shape)
    spec = _tensor_spec(name, tensor, shape)
    is_surely_image = settings.layout is not None or needs_image
    geometry = image_geometry(shape, settings.layout, is_surely_image) if tensor.dtype in _IMAGE_TYPES else None
    return InputSpec(
        **spec,
        resized=shape != tensor.shape,
        image=image_spec(model, position, spec, geometry, settings) if geometry else None,
        generated_range=list(settings.range or _valid_range(model, tensor, spec)),
    )


def _shape(model: Model, name: str, tensor: Tensor, given: tuple[int, ...] | None) -> tuple[int, ...]:
    declared = [-1 if axis in tensor.open_axes else length for axis, length in enumerate(tensor.shape)]
    where = f"{model.graph.shown_as}: its input `{name}` has the shape {declared}"
    if given:
        # Old converters mark no axis as open, so a file without marks may take any shape.
        fits = len(given) == len(declared) and all(each in (-1, new) for each, new in zip(declared, given, strict=True))
        if declared and not fits and (tensor.open_axes or len(given) != len(declared)):
            raise UsageError(f"{where}, which {list(given)} does not fit. For one input, write --shape {name}=...")
    else:
        # An open first axis is a batch of 1. Any other open axis needs a length, unless the file stores one.
        unknown = [axis for axis in tensor.open_axes if tensor.shape[axis] <= 1 and (axis or len(declared) == 1)]
        if unknown or any(length <= 0 for length in tensor.shape):
            example = ",".join(
                "N" if axis in unknown or not size else str(size) for axis, size in enumerate(tensor.shape)
            )
            prefix = f"{name}=" if len(model.signature.inputs) > 1 else ""
            raise UsageError(
                f"{where}, which is open. Give the one to time: --shape {prefix}{example}, or `shape` under [input]."
            )
        if any(tensor.open_axes):
            model.notes.append(f"the open input `{name}` is timed at {list(tensor.shape)}. Change that with --shape.")
    shape = given or tensor.shape
    if math.prod(shape) > MAX_INPUT_VALUES:
        raise UsageError(
            f"{where}. {list(shape)} is over the limit of {MAX_INPUT_VALUES:,} values. Give a smaller shape."
        )
    return shape


def _valid_range(model: Model, tensor: Tensor, spec: TensorSpec) -> tuple[float, float]:
    if spec["scale"] or "int" not in tensor.dtype:
        return 0, 1  # safe under a root or a logarithm
    length = roles.table_length(model.subgraph, tensor)
    whole_range = {"uint8": (0, 255), "int8": (-128, 127), "int16": (-32768, 32767)}.get(tensor.dtype)
    if length:
        return 0, min(length - 1, whole_range[1] if whole_range else length)
    return whole_range or (1, 1)  # 1 is valid as a mask, a length, a divisor and nearly any index
