"""A calibrated float network, from which int8 files are made."""

import math
from collections.abc import Collection

from harness.tflite.editing import Editable, Sample
from harness.tflite.int8.calibration import observe
from harness.tflite.int8.equalization import equalize
from harness.tflite.int8.fidelity import Fidelity, answer_tensors
from harness.tflite.int8.ranges import useful_ranges
from harness.tflite.int8.refit import refit
from harness.tflite.quantize import int8_with_ranges, modernized

_JUDGING_SAMPLES = 25
_FEWEST_FOR_TAILS = 8  # samples that tell a faint channel or a rare value from one that they happen to lack
_HELD_VALUES = 300_000_000  # of the widest layer, over all samples
_SAME_FUNCTION = 1e-3


class Int8Maker:
    def __init__(self, content: bytes, fitting: list[Sample], others: list[Sample]) -> None:
        """Ranges come from all samples. Weights come to fit `fitting` all too well, so the `others` judge them."""
        samples = fitting + others
        content, self._knows_tails = modernized(content), len(samples) >= _FEWEST_FOR_TAILS
        self.source = Editable(content)
        self.fidelity = Fidelity(self.source, (others or fitting)[:_JUDGING_SAMPLES])
        if self._knows_tails:
            equalize(self.source, samples)
            if self.fidelity.error(self.source) > _SAME_FUNCTION:
                self.source = Editable(content)
        written = [*self.source.inputs, *(number for each in self.source.operators for number in each.outputs)]
        widest = max(math.prod(self.source.shape(number)) for number in written)
        self.fitting = fitting[: max(_HELD_VALUES // max(widest, 1), 1)]
        self.observed = observe(self.source, samples, len(self.fitting))

    def make(self, float_layers: Collection[int] = ()) -> Editable:
        """The operators at `float_layers` stay in float. Plain rounding is kept where it is the more faithful."""
        plain = Editable(int8_with_ranges(self.source, self.observed.ranges, float_layers))
        # Clipping can part ranges that were equal, and so add operators that convert between them.
        for clips in (True, False)[not self._knows_tails :]:
            ranges = useful_ranges(self.source, self.observed, answer_tensors(self.source), clips_outliers=clips)
            fitted = Editable(int8_with_ranges(self.source, ranges, float_layers))
            if len(fitted.operators) <= len(plain.operators):
                break
        else:
            fitted = plain.copy()
        if self.fitting:
            refit(fitted, self.source, self.observed, self.fitting)
        return min(fitted, plain, key=self.fidelity.error)
