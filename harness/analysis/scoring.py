"""The rows of accuracy.csv, clusters.csv and ranking.csv."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.agent.pipelines.fusion import CLUSTER_COUNT
from harness.analysis.agreement import Answer, agreement
from harness.analysis.class_scores import METRICS, Estimate, class_metrics, proportion
from harness.analysis.detection_scores import Detection, Truth, score_detections
from harness.datasets.labels import Labels
from harness.errors import MeasureError
from harness.pipelines import regression_fusion
from harness.plan.evaluation import Task

Row = dict[str, Any]

ACCURACY_COLUMNS = (
    *("target", "workload", "precision", "method", "n", *METRICS),
    *(f"{metric}_{end}" for metric in METRICS for end in ("low", "high")),
    *(
        "agreement",
        "agreement_low",
        "agreement_high",
        "output_error",
        "boxes",
        "map_75",
        "map_50",
        "model_mb",
    ),
)
CLUSTER_COLUMNS = (
    *("target", "workload", "precision", "area", "patches", "patch_accuracy"),
    *("images", "cluster_accuracy", "image_accuracy", "fused_accuracy"),
)
RANKING_COLUMNS = ("target", "workload", "precision", "best", "worst", "comparisons")
_MAIN_METHODS = {"classify": "image", "polarity": "fused", "detect": "detect", "tensor": "tensor"}


def main_method(pipeline: str) -> str:
    return _MAIN_METHODS.get(pipeline, "pipeline")


def score(task: Task, precision: str, answers: Iterable[Answer], reference: Iterable[Answer] | None) -> list[Row]:
    """One row for each method; the pipeline's own answer comes first. Both arguments are read several times."""
    variant = task.variants[precision]
    pipeline = variant.job["pipeline"]
    rows = [{"method": main_method(pipeline)} | _scored(task, answers) | _agreement(answers, reference)]
    if pipeline == "polarity":
        alone = list(_image_alone(answers))
        reference_alone = None if reference is None else _image_alone(reference)
        rows.append({"method": "image"} | _scored(task, alone) | _agreement(alone, reference_alone))
        if task.labels and (fitted := _regression(task.labels, answers)):
            rows.append({"method": "regression"} | _scored(task, fitted))
    return [row | {"n": len(variant.inputs.sources), "model_mb": variant.size_bytes / 1e6} for row in rows]


def _columns(name: str, estimate: Estimate) -> Row:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def _agreement(answers: Iterable[Answer], reference: Iterable[Answer] | None) -> Row:
    if reference is None:
        return {}
    found = agreement(answers, reference)
    return _columns("agreement", found.share) | {"output_error": found.output_error}


def _scored(task: Task, answers: Iterable[Answer]) -> Row:
    if task.boxes:
        return _scored_boxes(task, answers)
    if not task.labels:
        return {}
    classes = task.labels.classes
    predicted, class_count = [], len(classes)
    for answer in answers:
        predicted.append(class_index(answer, classes))
        class_count = max(class_count, answer.get("class_count", 0))
    metrics = class_metrics([item.label for item in task.labels.items], predicted, class_count)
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


def _scored_boxes(task: Task, answers: Iterable[Answer]) -> Row:
    assert task.boxes
    try:
        found = [
            [Detection(box["box"], box["score"], task.category_of(box["class"])) for box in answer["boxes"]]
            for answer in answers
        ]
    except (KeyError, TypeError):
        raise MeasureError('To be scored on boxes, `run` must return {"boxes": [{"box", "score", "class"}]}.') from None
    truths = [Truth(image.boxes, image.categories, image.crowds) for image in task.boxes.images]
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


def _image_alone(answers: Iterable[Answer]) -> Iterable[Answer]:
    return ({"class": int(answer["image_polarity"] > 0)} for answer in answers)


def _regression(labels: Labels, answers: Iterable[Answer]) -> list[Answer] | None:
    groups = [item.group or item.name for item in labels.items]
    if len(set(groups)) < regression_fusion.MIN_GROUPS:
        return None
    features = np.array([[*answer["cluster_sums"], answer["image_polarity"]] for answer in answers])
    truth = np.array([item.label for item in labels.items])
    return [{"class": int(each)} for each in regression_fusion.predict_out_of_fold(features, truth, groups)]


def cluster_rows(labels: Labels, answers: Iterable[Answer]) -> list[Row]:
    """A patch takes its image's label. The image columns cover the images with a patch of that size."""
    patches: list[list[bool]] = [[] for _ in range(CLUSTER_COUNT)]
    images: list[list[tuple[bool, ...]]] = [[] for _ in range(CLUSTER_COUNT)]
    for item, answer in zip(labels.items, answers, strict=True):
        boxes = [box for box in answer["boxes"] if box["cluster"] is not None]
        for box in boxes:
            patches[box["cluster"]].append((box["polarity"] > 0) == item.label)
        for cluster in {box["cluster"] for box in boxes}:
            polarities = (answer["cluster_sums"][cluster], answer["image_polarity"], answer["polarity"])
            images[cluster].append(tuple((each > 0) == item.label for each in polarities))
    rows = []
    for cluster in range(CLUSTER_COUNT):
        row: Row = {"area": f"{cluster / 5:.1f} to {(cluster + 1) / 5:.1f}"}
        row |= {"patches": len(patches[cluster]), "images": len(images[cluster])}
        if patches[cluster]:
            row["patch_accuracy"] = float(np.mean(patches[cluster]))
            row |= zip(CLUSTER_COLUMNS[-3:], np.mean(images[cluster], axis=0).tolist(), strict=True)
        rows.append(row)
    return rows


def ranking_rows(accuracy: list[Row]) -> list[Row]:
    """How often each precision is best and worst, over methods and metrics. A tie of all counts for none."""
    contests: dict[tuple[str, ...], dict[str, float]] = {}
    for row in accuracy:
        for metric in METRICS:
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
