"""Values in and out of a network's tensors."""

from __future__ import annotations

import math
import random

import numpy as np
from PIL.Image import Image

from harness.agent.inference.images import fit_image, letterbox
from harness.agent.job import ImageSpec, InputSpec, TensorSpec


def quantize(values: np.ndarray, tensor: TensorSpec) -> np.ndarray:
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


def dequantize(values: np.ndarray, tensor: TensorSpec) -> np.ndarray:
    if not tensor["scale"] or values.dtype.kind not in "iu":
        return values
    real = values.astype(np.float32)
    real -= float(tensor["zero_point"])
    real *= tensor["scale"]
    return real


def softmax(logits: np.ndarray) -> np.ndarray:
    powers: np.ndarray = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def generate(tensor: InputSpec, seed: int) -> np.ndarray:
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


def generate_all(inputs: list[InputSpec], seed: int) -> list[np.ndarray]:
    return [generate(tensor, seed * 1000 + position) for position, tensor in enumerate(inputs)]


class ImageEncoder:
    """Resizes an image and turns its pixels into an input tensor."""

    def __init__(self, tensor: InputSpec, spec: ImageSpec) -> None:
        self._spec = spec
        self._shape = tensor["shape"]
        self._dtype = np.dtype(tensor["dtype"])
        self._batch = math.prod(self._shape) // (spec["width"] * spec["height"] * spec["channels"])
        self._tensor = tensor
        self._table: list[int] = []
        self._is_8_bit = self._dtype.itemsize == 1
        if spec["mean"] is None or spec["std"] is None:
            return
        if self._is_8_bit and self._spans_whole_range(spec["mean"], spec["std"]):
            return
        mean, std = (np.resize(np.array(part, np.float32), spec["channels"]) for part in (spec["mean"], spec["std"]))
        if self._is_8_bit:
            values = (np.arange(256, dtype=np.float32) - mean[:, None]) / std[:, None]
            self._table = quantize(values, tensor).view(np.uint8).ravel().tolist()
        else:
            # A whole row of factors: numpy is slow at broadcasting over three channels.
            self._mean_row, self._factor_row = np.tile(mean, spec["width"]), np.tile(1 / std, spec["width"])

    def _spans_whole_range(self, means: list[float], stds: list[float]) -> bool:
        """Whether the 256 pixel values round to the tensor's 256 levels, one each, so that no table is needed.

        It avoids numpy, whose code would be paged in here and counted as the model's memory.
        """
        scale, offset = self._tensor["scale"], self._tensor["zero_point"] + 128 * (self._dtype.kind == "i")
        ends = ((pixel, mean, std) for pixel in (0, 255) for mean in means for std in stds)
        return all(abs((pixel - mean) / std / scale + offset - pixel) <= 0.5001 for pixel, mean, std in ends)

    def encode(self, image: Image) -> np.ndarray:
        spec = self._spec
        size, resample = (spec["width"], spec["height"]), spec["resample"]
        if spec.get("letterbox"):
            image = letterbox(image, size, resample)
        else:
            image = fit_image(image, size, resample, spec["crop"])
        if spec["channels"] == 1:
            image = image.convert("L")
        elif spec["bgr"]:
            image.frombytes(image.tobytes("raw", "BGR"))
        values: np.ndarray
        if self._table:
            # Image.point would round the whole table again for each image, which takes as long as the look-up.
            image.im = image.im.point(self._table, None)
            values = np.frombuffer(image.tobytes(), self._dtype)
        elif self._is_8_bit:
            values = np.frombuffer(image.tobytes(), self._dtype)
            if self._dtype.kind == "i":
                values = values ^ np.int8(-128)  # pixel - 128
        else:
            values = np.frombuffer(image.tobytes(), np.uint8).reshape(spec["height"], -1).astype(np.float32)
            if any(spec["mean"] or ()):
                values -= self._mean_row
            values *= self._factor_row
            values = quantize(values, self._tensor)
        values = values.reshape(spec["height"], spec["width"], spec["channels"])
        if spec["channels_first"]:
            values = values.transpose(2, 0, 1)
        if self._batch > 1:
            values = np.stack([values] * self._batch)
        return np.ascontiguousarray(values).reshape(self._shape)
