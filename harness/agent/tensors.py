"""Values in and out of a network's tensors."""

from __future__ import annotations

import math
import random
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.agent.images import fit_image
from harness.agent.spec import ImageSpec, InputSpec, TensorSpec

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image


def quantize(values: NDArray[Any], tensor: TensorSpec) -> NDArray[Any]:
    """Real values in the tensor's type. Values that have its type already are taken as they are."""
    dtype = np.dtype(tensor["dtype"])
    if dtype.kind == "S":
        return values if values.dtype.kind == "S" else np.char.encode(values.astype(str))
    if values.dtype == dtype or dtype.kind not in "iu":
        return values.astype(dtype, copy=False)
    if tensor["scale"]:
        values = values / np.float32(tensor["scale"]) + tensor["zero_point"]
    if values.dtype.kind == "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def dequantize(values: NDArray[Any], tensor: TensorSpec) -> NDArray[Any]:
    if not tensor["scale"] or values.dtype.kind not in "iu":
        return values
    return (values.astype(np.float32) - tensor["zero_point"]) * np.float32(tensor["scale"])


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    powers: NDArray[Any] = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def generate(tensor: InputSpec, seed: int) -> NDArray[Any]:
    """Valid values that depend on the seed alone: the same for every precision, target and numpy."""
    shape, dtype = tensor["shape"], np.dtype(tensor["dtype"])
    if dtype.kind == "S":
        return np.full(shape, b"a short sample of text")
    noise = np.frombuffer(random.Random(seed).randbytes(2 * math.prod(shape)), "<u2").reshape(shape)
    low, high = tensor["generated_range"]
    if dtype.kind in "iub" and not tensor["scale"]:
        return np.asarray(low + noise.astype(np.int64) * int(high - low + 1) // 65536).astype(dtype)
    values = noise.astype(np.float32)
    values *= (high - low) / 65536
    values += low
    return quantize(values, tensor)


class ImageEncoder:
    """Resizes an image and turns its pixels into an input tensor."""

    def __init__(self, tensor: InputSpec, spec: ImageSpec) -> None:
        self._spec = spec
        self._shape = tensor["shape"]
        self._dtype = np.dtype(tensor["dtype"])
        self._batch = math.prod(self._shape) // (spec["width"] * spec["height"] * spec["channels"])
        self._table: list[int] | None = None
        self._tensor = tensor
        channels = spec["channels"]
        mean, std = (np.resize(np.array(part or 0, np.float32), channels) for part in (spec["mean"], spec["std"]))
        if self._dtype.itemsize == 1:
            pixels = np.tile(np.arange(256, dtype=np.float32), (channels, 1))
            if spec["mean"] is None:
                levels = (pixels + np.iinfo(self._dtype).min).astype(self._dtype)
            else:
                levels = quantize((pixels - mean[:, None]) / std[:, None], tensor)
            self._table = levels.view(np.uint8).ravel().tolist()
        else:
            # A whole row of factors: numpy is slow at broadcasting over three channels.
            self._mean_row, self._factor_row = np.tile(mean, spec["width"]), np.tile(1 / std, spec["width"])

    def encode(self, image: Image) -> NDArray[Any]:
        spec = self._spec
        image = fit_image(image, (spec["width"], spec["height"]), spec["resample"], spec["crop"])
        if spec["channels"] == 1:
            image = image.convert("L")
        elif spec["bgr"]:
            image.frombytes(image.tobytes("raw", "BGR"))
        values: NDArray[Any]
        if self._table:
            values = np.frombuffer(image.point(self._table).tobytes(), self._dtype)
        else:
            values = np.frombuffer(image.tobytes(), np.uint8).reshape(spec["height"], -1).astype(np.float32)
            values -= self._mean_row
            values *= self._factor_row
            values = quantize(values, self._tensor)
        values = values.reshape(spec["height"], spec["width"], spec["channels"])
        if spec["channels_first"]:
            values = values.transpose(2, 0, 1)
        if self._batch > 1:
            values = np.stack([values] * self._batch)
        return np.ascontiguousarray(values).reshape(self._shape)
