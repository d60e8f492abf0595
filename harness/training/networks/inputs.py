"""How an image becomes a network's input: the board's own resize, then its scaling."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from harness.agent.inference.images import fit_image


@dataclass(frozen=True)
class InputFormat:
    side_px: int
    mean: tuple[float, ...]  # for each channel, in pixel values from 0 to 255
    std: tuple[float, ...]

    def batch(self, images: Iterable[Image.Image]) -> torch.Tensor:
        """The images as one NCHW tensor, channels-last in memory."""
        size = (self.side_px, self.side_px)
        pixels = np.stack([np.asarray(fit_image(image, size), dtype=np.float32) for image in images])
        values = (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return torch.from_numpy(values).permute(0, 3, 1, 2)

    def table(self) -> dict[str, list[float]]:
        """The workload file's `[input]` table."""
        return {"mean": list(self.mean), "std": list(self.std)}
