"""How far two precisions give the same answers. It needs no labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from harness.analysis.class_scores import Estimate, proportion
from harness.analysis.detection_scores import Matches, Truth
from harness.pipelines.base import Answer, has_boxes

_SAME_BOX_IOU = 0.5
_SAME_VALUE_SHARE = 0.05


class Agreement(NamedTuple):
    share: Estimate
    output_error: float | None  # of raw outputs: the RMS difference over the reference's RMS


def agreement(answers: Iterable[Answer], references: Iterable[Answer]) -> Agreement:
    agreed, count, squared_error, squared_reference = 0.0, 0, 0.0, 0.0
    for answer, reference in zip(answers, references, strict=True):
        if answer.get("boxes") == reference.get("boxes") == [] and "class" not in reference:
            continue  # or a detector that finds nothing would agree on footage that is mostly empty
        if (share := _agreed_share(answer, reference)) is None:
            return Agreement(Estimate(None, None, None), None)
        agreed, count = agreed + share, count + 1
        for output, expected in _paired_outputs(answer, reference):
            squared_error += float(np.square(np.subtract(output["values"], expected["values"])).sum())
            squared_reference += float(np.square(expected["values"]).sum())
    error = (squared_error / squared_reference) ** 0.5 if squared_reference > 0 else None
    return Agreement(proportion(agreed, count), error)


def _agreed_share(answer: Answer, reference: Answer) -> float | None:
    # A class that comes with raw outputs was read from values that are not known to be class scores.
    if "class" in reference and not ("outputs" in reference and "outputs" in answer):
        return float(answer.get("class") == reference["class"])
    if has_boxes(reference):
        if not (reference["boxes"] or has_boxes(answer)):
            return 0.0
        return _agreed_boxes(answer["boxes"] if has_boxes(answer) else [], reference["boxes"])
    if "outputs" in reference:
        shares = [_agreed_output(output, expected) for output, expected in _paired_outputs(answer, reference)]
        return min(shares) if shares else None
    says_nothing = all(value is None for key, value in reference.items() if key != "input")
    return None if says_nothing else float(answer == reference)


def _agreed_boxes(boxes: list[Answer], expected: list[Answer]) -> float:
    """Their F1. A class may be a name."""
    numbers = {said: number for number, said in enumerate({box["class"] for box in (*boxes, *expected)})}
    truth = Truth(
        [box["box"] for box in expected], [numbers[box["class"]] for box in expected], [False] * len(expected)
    )
    found = [[*box["box"], box["score"], numbers[box["class"]]] for box in boxes]
    hits, false_alarms, true_boxes = Matches([(found, truth)], [_SAME_BOX_IOU]).counts()
    return 2 * hits / (hits + false_alarms + true_boxes)


def _paired_outputs(answer: Answer, reference: Answer) -> list[tuple[Answer, Answer]]:
    """By shape, since converters reorder outputs. Empty where the shapes differ."""
    ours, theirs = (sorted(each.get("outputs", ()), key=lambda output: output["shape"]) for each in (answer, reference))
    if [each["shape"] for each in ours] != [each["shape"] for each in theirs]:
        return []
    return [(output, expected) for output, expected in zip(ours, theirs, strict=True) if expected["values"]]


def _agreed_output(output: Answer, expected: Answer) -> float:
    values, expected_values = np.array(output["values"]), np.array(expected["values"])
    if np.isfinite(expected_values).all() and not np.isfinite(values).all():
        return 0.0
    if expected["top"] and output["top"]:
        return float(np.mean(np.equal(output["top"], expected["top"])))
    tolerance = _SAME_VALUE_SHARE * np.abs(expected_values[np.isfinite(expected_values)]).max(initial=0)
    # Values near 0 on both sides do not count, or an output of zeros would agree with any sparse one.
    counted = ~(np.maximum(np.abs(values), np.abs(expected_values)) <= tolerance)
    return float(np.isclose(values, expected_values, 0, tolerance)[counted].mean()) if counted.any() else 1.0
