"""How an image becomes a network's input: by the workload's [input], or else by what the model's file says."""

import math
from typing import NamedTuple

from harness.agent.job import SINGLE_ROLE, ImageSpec, TensorSpec
from harness.errors import UsageError
from harness.tflite import yolo
from harness.tflite.metadata import input_scaling
from harness.tflite.model import Model
from harness.workspace.workload import InputSettings

Scaling = tuple[list[float], list[float]]  # mean, std

_ASSUMED_SCALING = ([127.5], [127.5])
_SMALLEST_IMAGE_SIDE = 8
_CLIPPED_SHARE_LIMIT = 0.2
_FEWEST_USED_LEVELS = 16
# The real values that pixels are usually given. An 8-bit input that spans one of these wants them across its range.
_PIXEL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127), (-0.5, 0.5))
_RANGE_TOLERANCE = 0.02


class Geometry(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool


def image_geometry(shape: tuple[int, ...], layout: str | None, is_surely_image: bool) -> Geometry | None:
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


def yolo_settings(found: yolo.Yolo, given: InputSettings) -> InputSettings:
    """The resizing that Ultralytics uses, where the workload asks for no other."""
    if found.task == "classify":
        return InputSettings(crop=None if given.letterbox else 1).overridden_by(given)
    return InputSettings(letterbox=found.is_letterboxed and not given.crop, resample="linear").overridden_by(given)


def image_spec(
    model: Model, position: int, tensor: TensorSpec, geometry: Geometry, settings: InputSettings
) -> ImageSpec:
    if settings.crop and settings.letterbox:
        raise UsageError(f"{model.graph.shown_as}: [input] has both `crop` and `letterbox`. Keep one.")
    if settings.mean is not None or settings.std is not None:
        scaling = _given_scaling(model, tensor, geometry, settings)
    else:
        scaling = _own_scaling(model, position, tensor)
    if (batch := math.prod(tensor["shape"]) // math.prod(geometry[:3])) > 1:
        model.image_notes.append(f"{_owner(model)} is a batch, so each timing covers {batch} copies of one image.")
    spec = ImageSpec(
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
    if settings.letterbox:
        spec["letterbox"] = True
    return spec


def _owner(model: Model) -> str:
    return "its input" if model.role == SINGLE_ROLE else f"the input of `{model.role}`"


def _is_8_bit(tensor: TensorSpec) -> bool:
    return tensor["dtype"] in ("int8", "uint8")


def _given_scaling(model: Model, tensor: TensorSpec, geometry: Geometry, settings: InputSettings) -> Scaling | None:
    name, scaling = model.graph.shown_as, (_as_list(settings.mean or 0), _as_list(settings.std or 1))
    if settings.std is None:
        raise UsageError(f"{name}: `mean` is given without `std`. Give both; 1 divides by nothing.")
    if max(scaling[1]) < 1 and 0 < max(scaling[0]) <= 1:
        raise UsageError(
            f"{name}: `mean` and `std` look meant for pixels from 0 to 1, but here they run "
            "from 0 to 255. Multiply both by 255."
        )
    if any(len(each) not in (1, geometry.channels) for each in scaling):
        raise UsageError(f"{name}: `mean` and `std` take one number, or {geometry.channels}.")
    if _is_8_bit(tensor) and not tensor["scale"]:
        model.image_notes.append(
            f"{_owner(model)} is {tensor['dtype']} with no quantization, so it takes plain pixels."
        )
        return None
    if _is_8_bit(tensor) and _clips(tensor, scaling):
        model.image_notes.append(f"`mean` and `std` put many pixels outside the range of {_owner(model)}. Check them.")
    return scaling


def _own_scaling(model: Model, position: int, tensor: TensorSpec) -> Scaling | None:
    """None for the pixels across an 8-bit input's whole range."""
    stated = input_scaling(model.graph, position) if model.signature.subgraph == 0 else None
    stated = yolo.SCALING if model.yolo else stated
    if not _is_8_bit(tensor):
        if not stated:
            model.assumed_scaling = "no input scaling is given, so (pixel - 127.5) / 127.5 is assumed"
        return stated or _ASSUMED_SCALING
    if not tensor["scale"]:
        return None
    low = (_lowest_level(tensor) - tensor["zero_point"]) * tensor["scale"]
    high = low + 255 * tensor["scale"]
    is_pixel_range = any(
        max(abs(low - black), abs(high - white)) <= _RANGE_TOLERANCE * (white - black) for black, white in _PIXEL_RANGES
    )
    fits = stated and not _clips(tensor, stated) and 255 / stated[1][0] / tensor["scale"] >= _FEWEST_USED_LEVELS
    if fits and (model.yolo or not is_pixel_range):
        return stated
    if not is_pixel_range:
        model.assumed_scaling = (
            f"its input spans {low:.3g} to {high:.3g}, which does not tell where black and white lie, "
            "so they are assumed at its ends"
        )
    return None


def _as_list(value: float | tuple[float, ...]) -> list[float]:
    return list(value) if isinstance(value, tuple) else [float(value)]


def _lowest_level(tensor: TensorSpec) -> int:
    return -128 if tensor["dtype"] == "int8" else 0


def _clips(tensor: TensorSpec, scaling: Scaling) -> bool:
    (mean, *_), (std, *_) = scaling
    zero = tensor["zero_point"] - _lowest_level(tensor)
    levels = [(pixel - mean) / std / tensor["scale"] + zero for pixel in range(256)]
    return sum(not -1 <= level <= 256 for level in levels) / 256 > _CLIPPED_SHARE_LIMIT
