"""PyTorch to TFLite. No export is handed on until it has given PyTorch's outputs."""

import contextlib
import copy
import io
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from torch import nn

from harness.errors import MeasureError
from harness.tflite.native_output import native_output_hidden

TOLERANCE = 1e-3  # of an output's largest magnitude


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The converter logs dozens of lines."""
    with (
        native_output_hidden(),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def export_tflite(module: nn.Module, batch: torch.Tensor) -> bytes:
    """An NHWC model with a batch of one, checked on each image of the NCHW `batch`."""
    module = copy.deepcopy(module).cpu().to(memory_format=torch.contiguous_format).eval()
    with _quiet(), tempfile.TemporaryDirectory() as folder:
        import litert_torch  # takes seconds, and a study without targets never needs it

        path = Path(folder, "model.tflite")
        sample = batch[:1].permute(0, 2, 3, 1).contiguous()
        try:
            wrapped = litert_torch.to_channel_last_io(module, args=[0]).eval()
            litert_torch.convert(wrapped, (sample,)).export(str(path))
        except Exception as error:  # any layer of the compiler stack may raise its own kind
            cause = str(error).strip().partition("\n")[0]
            raise MeasureError(f"litert-torch cannot convert this network: {cause}. Choose another.") from error
        content = path.read_bytes()
        check_export(content, module, batch)
    return content


@torch.no_grad()
def check_export(content: bytes, module: nn.Module, batch: torch.Tensor) -> None:
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for image in batch[:, None]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image.permute(0, 2, 3, 1).numpy())
        interpreter.invoke()
        outputs = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
        by_shape = {output.shape: output for output in outputs}  # the converter may reorder them
        result = module(image)
        for tensor in result if isinstance(result, tuple) else (result,):
            expected = tensor.numpy()
            difference = np.abs(by_shape.get(expected.shape, np.nan) - expected).max()
            if not difference <= TOLERANCE * np.abs(expected).max():
                raise MeasureError(
                    f"The exported network differs from PyTorch's by {difference:.3g}, so it was not saved. "
                    "Choose another backbone, or another version of litert-torch."
                )
