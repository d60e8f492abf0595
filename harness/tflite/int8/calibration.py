"""What a float network's tensors hold on the calibration inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from harness.tflite.editing import Editable, Runner, Sample
from harness.tflite.int8.linear import linear_layers

_MASK_VALUE = 3e38  # attention masks hold the largest float, which is no value to keep
_KEPT_VALUES = 200_000  # of a tensor


@dataclass
class Observed:
    """By tensor."""

    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)
    values: dict[int, list[np.ndarray]] = field(default_factory=dict)  # place, channel: a seeded pick from each sample
    sums: dict[int, list[np.ndarray]] = field(default_factory=dict)  # of a linear layer's patches, before the bias


def float_runs(model: Editable, samples: list[Sample]) -> Iterator[Runner]:
    runner = Runner(model.content(), keeps_every_tensor=True)
    for sample in samples:
        runner.run(sample)
        yield runner


def observe(model: Editable, samples: list[Sample], fitted_count: int) -> Observed:
    """Patches are taken from the first `fitted_count` samples."""
    found, layers, chance = Observed(), linear_layers(model), np.random.default_rng(0)
    weights = {output: layer.as_matrices(model.values(layer.weights)) for output, layer in layers.items()}
    written = [*model.inputs, *(number for each in model.operators for number in each.outputs)]
    numbers = [number for number in model.activations(written) if model.dtype(number) == "float32"]
    for position, runner in enumerate(float_runs(model, samples)):
        for number in numbers:
            values = runner.tensor(number)
            for layer in (each for each in layers.values() if each.input == number and position < fitted_count):
                patches = layer.patches(values, position, fitted_count)
                found.sums.setdefault(layer.output, []).append(patches @ weights[layer.output].transpose(0, 2, 1))
            if not (values.size and -_MASK_VALUE < (low := values.min()) <= (high := values.max()) < _MASK_VALUE):
                values = np.append(values[np.abs(values) < _MASK_VALUE], np.float32(0))
                low, high = values.min(), values.max()
            known = found.ranges.get(number, (0, 0))
            found.ranges[number] = (min(known[0], float(low)), max(known[1], float(high)))
            rows = (
                values.reshape(-1, channels)
                if values.ndim > 1 and (channels := values.shape[-1])
                else values.reshape(-1, 1)
            )
            picks = chance.integers(0, len(rows), _KEPT_VALUES // (len(samples) * rows.shape[1]) + 1)
            found.values.setdefault(number, []).append(rows[picks])
    return found
