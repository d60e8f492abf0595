"""Joins a model file and the workload's [input] settings into what the agent needs to run it."""

import math
from typing import NamedTuple

from harness.agent.job import SINGLE_ROLE, ImageSpec, InputSpec, NetworkSpec, OutputSpec, TensorSpec
from harness.errors import UsageError
from harness.files import StoredFile
from harness.pipelines import kind_of
from harness.tflite import contents, roles
from harness.tflite.graph import Graph, Signature, Tensor
from harness.tflite.metadata import input_scaling
from harness.tflite.model import Model
from harness.workspace.reading import suggest
from harness.workspace.workload import InputSettings, ModelFile, Workload

MAX_INPUT_VALUES = 500_000_000
_ASSUMED_SCALING = ([127.5], [127.5])
_SMALLEST_IMAGE_SIDE = 8
_IMAGE_TYPES = ("float32", "float16", "float64", "int8", "uint8", "int16")
_INPUT_TYPES = (*_IMAGE_TYPES, "int32", "int64", "uint16", "uint32", "uint64", "bool", "complex64", "string")
_CLIPPED_SHARE_LIMIT = 0.2


class Geometry(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool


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
    if len(graph.signatures) > 1 and not workload.signature:
        others = ", ".join(each.name or "" for each in graph.signatures if each is not signature)
        model.notes.append(f"the signature `{signature.name}` is timed. Choose another with --signature: {others}.")
    for position, (name, tensor) in enumerate(signature.inputs.items()):
        settings = workload.input
        for key in (role, tensor.name, name):
            settings = settings.overridden_by(workload.named_inputs.get(key))
        spec["inputs"].append(
            _input_spec(model, position, name, tensor, settings, kind_of(workload.pipeline).needs_images)
        )
    if original:
        model.assumes_scaling, model.image_notes = original.assumes_scaling, original.image_notes
        for derived, first in zip(spec["inputs"], original.spec["inputs"], strict=True):
            derived["image"], derived["generated_range"] = first["image"], first["generated_range"]
    return model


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
    geometry = _geometry(shape, settings.layout, is_surely_image) if tensor.dtype in _IMAGE_TYPES else None
    return InputSpec(
        **spec,
        resized=shape != tensor.shape,
        image=_image_spec(model, position, spec, geometry, settings) if geometry else None,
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


def _geometry(shape: tuple[int, ...], layout: str | None, is_surely_image: bool) -> Geometry | None:
    if len(shape) == 2 and is_surely_image and min(shape) > 1:
        return Geometry(*shape, 1, False)
    if len(shape) not in (3, 4):
        return None
    first, middle, last = shape[-3:]
    readings = {"nhwc": Geometry(first, middle, last, False), "nchw": Geometry(middle, last, first, True)}
    smallest = 1 if is_surely_image else _SMALLEST_IMAGE_SIDE
    fitting = [
        each
        for name, each in readings.items()
        if layout in (None, name) and each.channels in (1, 3) and min(each.height, each.width) >= smallest
    ]
    return fitting[0] if fitting else None


def _image_spec(
    model: Model, position: int, tensor: TensorSpec, geometry: Geometry, settings: InputSettings
) -> ImageSpec:
    owner = "its input" if model.role == SINGLE_ROLE else f"the input of `{model.role}`"
    is_8_bit = tensor["dtype"] in ("int8", "uint8")
    scaling: tuple[list[float], list[float]] | None = None
    if settings.mean is not None or settings.std is not None:
        scaling = _as_list(settings.mean or 0), _as_list(settings.std or 1)
        if settings.std is None:
            raise UsageError(f"{model.graph.shown_as}: `mean` is given without `std`. Give both; 1 divides by nothing.")
        if max(scaling[1]) < 1 and 0 < max(scaling[0]) <= 1:
            raise UsageError(
                f"{model.graph.shown_as}: `mean` and `std` look meant for pixels from 0 to 1, but here they run "
                "from 0 to 255. Multiply both by 255."
            )
        if any(len(each) not in (1, geometry.channels) for each in scaling):
            raise UsageError(f"{model.graph.shown_as}: `mean` and `std` take one number, or {geometry.channels}.")
        if is_8_bit and not tensor["scale"]:
            scaling = None
            model.image_notes.append(f"{owner} is {tensor['dtype']} with no quantization, so it takes plain pixels.")
        elif is_8_bit and _clipped_share(tensor, *scaling) > _CLIPPED_SHARE_LIMIT:
            model.image_notes.append(f"`mean` and `std` put many pixels outside the range of {owner}. Check them.")
    elif not is_8_bit:
        scaling = input_scaling(model.graph, position) if model.signature.subgraph == 0 else None
        model.assumes_scaling |= scaling is None
        scaling = scaling or _ASSUMED_SCALING
    if (batch := math.prod(tensor["shape"]) // math.prod(geometry[:3])) > 1:
        model.image_notes.append(f"{owner} is a batch, so each timing covers {batch} copies of one image.")
    return ImageSpec(
        width=geometry.width,
        height=geometry.height,
        channels=geometry.channels,
        channels_first=geometry.channels_first,
        bgr=settings.channels == "bgr",
        crop=settings.crop,
        resample=settings.resample or "bilinear",
        mean=scaling[0] if scaling else None,
        std=scaling[1] if scaling else None,
    )


def _as_list(value: float | tuple[float, ...]) -> list[float]:
    return list(value) if isinstance(value, tuple) else [float(value)]


def _clipped_share(tensor: TensorSpec, mean: list[float], std: list[float]) -> float:
    lowest = -128 if tensor["dtype"] == "int8" else 0
    levels = [(pixel - mean[0]) / std[0] / tensor["scale"] + tensor["zero_point"] for pixel in range(256)]
    return sum(not lowest - 1 <= level <= lowest + 256 for level in levels) / 256


def _valid_range(model: Model, tensor: Tensor, spec: TensorSpec) -> tuple[float, float]:
    if spec["scale"] or "int" not in tensor.dtype:
        return 0, 1  # safe under a root or a logarithm
    length = roles.table_length(model.subgraph, tensor)
    whole_range = {"uint8": (0, 255), "int8": (-128, 127), "int16": (-32768, 32767)}.get(tensor.dtype)
    if length:
        return 0, min(length - 1, whole_range[1] if whole_range else length)
    return whole_range or (1, 1)  # 1 is valid as a mask, a length, a divisor and nearly any index
