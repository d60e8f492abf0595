"""What a network's frozen front makes of each view of an image, computed once."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from harness.training.device import best_device, place
from harness.training.networks.inputs import InputFormat
from harness.training.progress import Report, with_progress
from harness.training.samples import Sample
from harness.training.store import fingerprint, stored_path, write_file
from harness.training.views import view_image

View = tuple[Sample, int]
BATCH_SIZE = 4  # larger batches fall out of a CPU's cache


class Features:
    """With nothing frozen, the features are the network's input, and nothing is stored."""

    def __init__(self, frozen: nn.Sequential, input_spec: InputFormat) -> None:
        self.is_stored = len(frozen) > 0
        self._frozen = frozen
        self._input = input_spec
        self._key = fingerprint(frozen), input_spec
        self._vectors: dict[View, np.ndarray] = {}  # pooled features are small enough to keep

    def prepare(self, views: Sequence[View], report: Report) -> None:
        if not self.is_stored:
            return
        missing = [view for view in dict.fromkeys(views) if not self._path(view).exists()]
        place(self._frozen.eval())
        for start in with_progress(range(0, len(missing), BATCH_SIZE), "frozen features", report):
            chunk = missing[start : start + BATCH_SIZE]
            with torch.no_grad():
                outputs = self._frozen(self._pixels(chunk)).half().cpu().numpy()
            for view, output in zip(chunk, outputs, strict=True):
                np.save(buffer := io.BytesIO(), output)
                write_file(self._path(view), buffer.getvalue())

    def batch(self, views: Sequence[View]) -> torch.Tensor:
        """Of views that `prepare` has seen."""
        if not self.is_stored:
            return self._pixels(views)
        values = torch.from_numpy(np.stack([self._read(view) for view in views])).to(best_device()).float()
        return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values

    def _pixels(self, views: Sequence[View]) -> torch.Tensor:
        return self._input.batch(view_image(*view) for view in views).to(best_device())

    def _path(self, view: View) -> Path:
        sample, number = view
        return stored_path("features", self._key, sample.digest, sample.patch, number)

    def _read(self, view: View) -> np.ndarray:
        if view in self._vectors:
            return self._vectors[view]
        values: np.ndarray = np.load(self._path(view))
        if values.ndim == 1:
            self._vectors[view] = values
        return values


def views_of(samples: Sequence[Sample], count: int = 1) -> list[View]:
    return [(sample, number) for sample in samples for number in range(count)]
