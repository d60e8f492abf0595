"""The rows of accuracy.csv and ranking.csv."""

from collections.abc import Iterable

from harness.analysis.agreement import agreement
from harness.analysis.class_scores import CLASS_SCORES, Estimate, class_metrics, proportion
from harness.analysis.detection_scores import Detection, Truth, score_detections
from harness.datasets.coco import Coco
from harness.errors import MeasureError
from harness.pipelines import kind_of
from harness.pipelines.base import Answer, Row
from harness.plan.variants import Variant
from harness.workspace.workload import DetectSettings

ACCURACY_COLUMNS = (
    *("target", "workload", "precision", "method", "n", *CLASS_SCORES),
    *(f"{metric}_{end}" for metric in CLASS_SCORES for end in ("low", "high")),
    *("agreement", "agreement_low", "agreement_high", "output_error", "boxes", "map_75", "map_50", "model_mb"),
)
RANKING_COLUMNS = ("target", "workload", "precision", "best", "worst", "comparisons")


def score(variant: Variant, answers: Iterable[Answer], reference: Iterable[Answer] | None) -> list[Row]:
    """One row for each method; the pipeline's own answer comes first. The answers are read several times."""
    kind = kind_of(variant.pipeline)
    methods = {kind.method: answers, **kind.other_methods(answers, variant.inputs.labels)}
    references = {} if reference is None else {kind.method: reference, **kind.other_methods(reference, None)}
    shared = {"n": len(variant.inputs.names), "model_mb": variant.size_bytes / 1e6}
    return [
        {"method": name} | _scored(variant, own) | _agreement(own, references.get(name)) | shared
        for name, own in methods.items()
    ]


def _columns(name: str, estimate: Estimate) -> Row:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def _agreement(answers: Iterable[Answer], reference: Iterable[Answer] | None) -> Row:
    if reference is None:
        return {}
    found = agreement(answers, reference)
    return _columns("agreement", found.share) | {"output_error": found.output_error}


def _scored(variant: Variant, answers: Iterable[Answer]) -> Row:
    if variant.inputs.boxes:
        return _scored_boxes(variant.inputs.boxes, variant.workload.detect, answers)
    if not (labels := variant.inputs.labels):
        return {}
    classes = labels.classes
    predicted, class_count = [], len(classes)
    for answer in answers:
        predicted.append(class_index(answer, classes))
        class_count = max(class_count, answer.get("class_count", 0))
    metrics = class_metrics([item.label for item in labels.items], predicted, class_count)
    return {column: value for name, estimate in metrics.items() for column, value in _columns(name, estimate).items()}


def class_index(answer: Answer, classes: tuple[str, ...]) -> int:
    said = answer.get("class")
    if isinstance(said, int):
        return int(said)
    if isinstance(said, str) and said.casefold() in (folded := [name.casefold() for name in classes]):
        return folded.index(said.casefold())
    raise MeasureError(
        f"The pipeline's class for {answer.get('input')} is {said!r}. To be scored, `run` must return "
        f"a class's index or its name ({', '.join(classes[:10])})."
    )


def _category(class_index: int, boxes: Coco, settings: DetectSettings) -> int:
    """The id in the box file of a detector's class. With one category there, every box is of it."""
    if settings.category_ids is not None:
        return settings.category_ids[class_index] if 0 <= class_index < len(settings.category_ids) else -1
    if settings.first_category_id is not None:
        return settings.first_category_id + class_index
    return boxes.category_ids[0] + (class_index if len(boxes.category_ids) > 1 else 0)


def _scored_boxes(boxes: Coco, settings: DetectSettings, answers: Iterable[Answer]) -> Row:
    try:
        found = [
            [Detection(box["box"], box["score"], _category(box["class"], boxes, settings)) for box in answer["boxes"]]
            for answer in answers
        ]
    except (KeyError, TypeError):
        raise MeasureError('To be scored on boxes, `run` must return {"boxes": [{"box", "score", "class"}]}.') from None
    truths = [Truth(image.boxes, image.categories, image.crowds) for image in boxes.images]
    strict, loose = (score_detections(zip(found, truths, strict=True), iou) for iou in (0.75, 0.5))
    claimed = strict.hits + strict.false_alarms
    return {
        "boxes": sum(map(len, found)),
        "map_75": strict.mean_average_precision,
        "map_50": loose.mean_average_precision,
        "f1": 2 * strict.hits / (claimed + strict.true_boxes) if claimed + strict.true_boxes else None,
        **_columns("class_precision", proportion(strict.hits, claimed)),
        **_columns("recall", proportion(strict.hits, strict.true_boxes)),
    }


def ranking_rows(accuracy: list[Row]) -> list[Row]:
    """How often each precision is best and worst, over methods and metrics. A tie of all counts for none."""
    contests: dict[tuple[str, ...], dict[str, float]] = {}
    for row in accuracy:
        for metric in CLASS_SCORES:
            if row.get(metric) is not None:
                contest = (row["target"], row["workload"], row["method"], metric)
                contests.setdefault(contest, {})[row["precision"]] = row[metric]
    rows: dict[tuple[str, ...], Row] = {}
    for (target, workload, *_), values in contests.items():
        best, worst = max(values.values()), min(values.values())
        for precision, value in values.items() if len(values) > 1 else ():
            key = (target, workload, precision)
            row = rows.setdefault(key, dict(zip(RANKING_COLUMNS, (*key, 0, 0, 0), strict=True)))
            row["best"] += value == best > worst
            row["worst"] += value == worst < best
            row["comparisons"] += 1
    return list(rows.values())
