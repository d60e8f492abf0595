"""Which layers cost int8 its answers, and the fewest to keep in float."""

import bisect
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harness.analysis.agreement import agreement
from harness.analysis.class_scores import Estimate
from harness.datasets.inputs import Inputs
from harness.errors import UsageError
from harness.observer import Observer
from harness.plan.local_run import run_locally
from harness.plan.quantized import (
    CALIBRATION_INPUTS,
    calibration_inputs,
    calibration_samples,
    quantizing,
    to_fit,
    variant_of,
)
from harness.plan.variants import Variant
from harness.tflite.contents import MIXED, PRECISION_KEY, why_not_fitted
from harness.tflite.int8.maker import Int8Maker
from harness.tflite.int8.sensitivity import INPUT, Rounding, roundings
from harness.tflite.layers import layer_name

_FEWEST_INPUTS, _MOST_INPUTS = 60, 700


class LayerError(NamedTuple):
    """Errors are the outputs' RMS difference from fp32's, over their RMS."""

    workload: str
    network: str
    index: int | None  # type: ignore[assignment]
    operator: str
    name: str
    error: float
    weights_error: float | None
    output_error: float | None


class Mix(NamedTuple):
    variant: Variant
    float_layers: list[str]
    agreement: Estimate  # on the held-out inputs
    held_out_count: int


class _Networks:
    def __init__(self, fp32: Variant, calibration: Inputs, option: str, observer: Observer) -> None:
        self.fp32, self.makers, self.int8 = fp32, {}, {}
        self.roundings: list[tuple[str, Rounding]] = []
        if calibration.kind == "generated":
            raise UsageError(f"{option} needs real inputs for {fp32.workload.name}. Pass --images or --inputs.")
        fp32.with_inputs(calibration).require_scaling(option)
        for model in fp32.models.values():
            if why := why_not_fitted(model.graph):
                raise UsageError(f"{option} cannot take {model.graph.shown_as} apart: {why}. Try int8-dynamic.")
        observer.status(fp32.workload.name, "rounding each layer in turn")
        for role, samples in calibration_samples(fp32, calibration, to_fit(calibration)).items():
            with quantizing(fp32.models[role], "int8"):
                self.makers[role] = maker = Int8Maker(fp32.models[role].file.path.read_bytes(), *samples)
                self.int8[role] = maker.make()
                self.roundings += [(role, each) for each in roundings(maker, self.int8[role])]

    def layer(self, role: str, position: int) -> tuple[str, str]:
        operator = self.fp32.models[role].subgraph.operators[position]
        return ("input", "") if position == INPUT else (operator.name, layer_name(operator))

    def with_float_layers(self, layers: frozenset[tuple[str, int]], folder: Path) -> Variant:
        contents = []
        for role, maker in self.makers.items():
            with quantizing(self.fp32.models[role], MIXED):
                own = [position for network, position in layers if network == role]
                made = maker.make(own) if own else self.int8[role].copy()
                if layers:
                    made.add_metadata(PRECISION_KEY, MIXED.encode())
                contents.append(made.content())
        return variant_of(self.fp32, MIXED if layers else "int8", contents, folder)


def layer_errors(fp32: Variant, observer: Observer) -> list[LayerError]:
    """The largest first."""
    networks = _Networks(fp32, calibration_inputs(fp32), "--explain", observer)
    by_layer: dict[tuple[str, int], dict[bool, float]] = {}
    for role, each in networks.roundings:
        by_layer.setdefault((role, each.position), {})[each.of_weights] = each.error
    found = [
        LayerError(
            *(fp32.workload.name, role, None if position == INPUT else position, *networks.layer(role, position)),
            error=sum(error**2 for error in errors.values()) ** 0.5,
            weights_error=errors.get(True),
            output_error=errors.get(False),
        )
        for (role, position), errors in by_layer.items()
    ]
    return sorted(found, key=lambda each: -each.error)


def fewest_float_layers(fp32: Variant, floor: float, folder: Path, observer: Observer) -> Mix:
    """Its files are in `folder`."""
    calibration, searched, held_out = _split(fp32, calibration_inputs(fp32, _MOST_INPUTS))
    networks = _Networks(fp32, calibration, "--min-agreement", observer)
    steps, expected = list(_most_helpful_first(networks.roundings)), run_locally(fp32.with_inputs(searched))

    @cache
    def trial(step: int) -> tuple[Variant, bool]:
        observer.status(fp32.workload.name, f"trying {len(steps[step])} layers in float")
        variant = networks.with_float_layers(steps[step], folder / str(step))
        share = agreement(run_locally(variant.with_inputs(searched)), expected).share.value
        if share is None:
            raise UsageError(f"{fp32.workload.name} gives no answers that can be compared on these inputs. Use others.")
        return variant, share >= floor

    # The last step is the float network. A few layers are usually to blame, so the search starts at that end.
    low, high = 0, 0
    while high < len(steps) - 1 and not trial(high)[1]:
        low, high = high + 1, min(max(4 * high, 1), len(steps) - 1)
    step = bisect.bisect(range(high), False, low, key=lambda each: trial(each)[1])
    if step and step == len(steps) - 1:
        raise UsageError(
            f"{fp32.workload.name} reaches an agreement of {floor:.4g} only with every layer in float. "
            "Ask for less, or use fp16."
        )
    variant = trial(step)[0]
    share = agreement(*(run_locally(each.with_inputs(held_out)) for each in (variant, fp32))).share
    names = [" ".join(networks.layer(*layer)) for layer in sorted(steps[step])]
    return Mix(variant, names, share, len(held_out.names))


def _split(fp32: Variant, inputs: Inputs) -> tuple[Inputs, Inputs, Inputs]:
    """For calibration, for the search, and held out. Copies of a file count once."""
    picks = list({file.sha256: at for at, file in enumerate(inputs.files)}.values())
    if len(picks) < _FEWEST_INPUTS:
        raise UsageError(
            f"--min-agreement needs {_FEWEST_INPUTS} different inputs or more, to calibrate, search and judge on "
            f"separate ones; {fp32.workload.name} has {len(picks)}. Give a few hundred with --images or --inputs."
        )
    random.Random(0).shuffle(picks)
    count = min(len(picks) // 3, CALIBRATION_INPUTS)
    return inputs.only(picks[:count]), inputs.only(picks[count::2]), inputs.only(picks[count + 1 :: 2])


def _most_helpful_first(found: list[tuple[str, Rounding]]) -> Iterator[frozenset[tuple[str, int]]]:
    """Growing sets of layers, from none. Each adds those that remove the most squared error a layer."""
    left = [(frozenset((role, at) for at in each.float_layers), each.error**2) for role, each in found]
    layers: frozenset[tuple[str, int]] = frozenset()
    yield layers
    while left := [(needed - layers, error) for needed, error in left if needed - layers]:
        layers |= max(left, key=lambda one: sum(error for needed, error in left if needed <= one[0]) / len(one[0]))[0]
        yield layers
