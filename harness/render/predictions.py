"""An answer as a row of predictions.csv."""

from collections import Counter

from harness.pipelines.base import Answer, Row, has_boxes

PREDICTION_COLUMNS = (
    *("target", "workload", "precision", "input", "label", "prediction"),
    *("score", "polarity", "image_polarity", "boxes", "outputs_file"),
)

_SHOWN = 4


def prediction_row(answer: Answer, classes: tuple[str, ...]) -> Row:
    boxes = len(answer["boxes"]) if isinstance(answer.get("boxes"), list) else None
    return answer | {"prediction": _prediction(answer, classes), "boxes": boxes}


def _prediction(answer: Answer, classes: tuple[str, ...]) -> object:
    def named(said: object) -> object:
        return classes[said] if isinstance(said, int) and 0 <= said < len(classes) else said

    def listed(parts: list[str]) -> str:
        return ", ".join(parts[:_SHOWN]) + ", ..." * (len(parts) > _SHOWN)

    if "class" in answer or "value" in answer:
        return named(answer.get("class", answer.get("value")))
    if has_boxes(answer):
        counts = Counter(str(named(box["class"])) for box in answer["boxes"])
        return listed([name + f" x{count}" * (count > 1) for name, count in counts.most_common()])
    if "class_shares" in answer:
        return listed([f"{named(said)} {share:.0%}" for said, share in answer["class_shares"]])
    outputs = answer.get("outputs")
    shown = [
        f"[{listed([f'{value:.4g}' for value in each['values']])}]"
        if each["is_complete"]
        else f"an array of {each['shape']}"
        for each in (outputs if isinstance(outputs, list) else ())
        if isinstance(each, dict) and "is_complete" in each
    ]
    return listed(shown) or None
