"""Fusion and metrics, against independent versions and the field's own libraries."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats
from sklearn import metrics as sklearn_metrics

from harness.agent.inference.images import fit_image
from harness.agent.pipelines import fusion
from harness.agent.pipelines.boxes import iou, suppress
from harness.analysis.class_scores import class_metrics, wilson_interval
from harness.analysis.detection_scores import COCO_IOUS, Matches, Truth, mean_over_categories
from harness.analysis.scoring import ranking_rows
from harness.pipelines.regression_fusion import predict_out_of_fold
from tests.support.coco import pycocotools_maps

pytestmark = pytest.mark.quick


def test_the_papers_example_is_negative():
    assert fusion.fuse([-0.1, -0.7, -0.3, 0.5, -0.2], 0.3) == -0.7


def plain_fusion(patches, image_polarity):
    """In exact fractions, from the rule's own words."""
    winner = image_polarity
    for cluster in range(5):
        total = 0
        for (left, top, right, bottom), polarity in patches:
            area = (right - left) * (bottom - top) if right > left and bottom > top else 0
            if area > 0 and Fraction(cluster, 5) <= area < Fraction(cluster + 1, 5):
                total += polarity
        if abs(total) > abs(winner):
            winner = total
    return winner


# Coarse grids make the edges and ties common.
edges = st.sampled_from([0, 1, *(Fraction(step, 10) for step in range(11))])
boxes = st.tuples(edges, edges, edges, edges) | st.tuples(edges, st.just(0), edges, st.just(1))
polarities = st.sampled_from([-1, -0.75, -0.5, 0.5, 0.75, 1])


@given(st.lists(st.tuples(boxes, polarities), max_size=10), polarities, st.sampled_from([float, np.float32]))
def test_fusion_matches_a_plain_version(patches, image_polarity, kind):
    clustered = [(fusion.size_cluster([float(kind(each)) for each in box]), polarity) for box, polarity in patches]
    sums = fusion.cluster_sums((cluster, polarity) for cluster, polarity in clustered if cluster is not None)
    assert fusion.fuse(sums, image_polarity) == plain_fusion(patches, image_polarity)


@pytest.mark.parametrize("class_count", [2, 3, 7])
@pytest.mark.parametrize("seed", range(5))
def test_class_metrics_equal_scikit_learns(class_count, seed):
    random = np.random.default_rng(seed)
    truth = random.integers(0, class_count, 25)
    predicted = np.where(random.random(25) < 0.6, truth, random.integers(0, class_count, 25))
    average = "binary" if class_count == 2 else "macro"
    expected = sklearn_metrics.precision_recall_fscore_support(truth, predicted, average=average, zero_division=0)[:3]
    found = class_metrics(truth.tolist(), predicted.tolist(), class_count).values()
    assert [each.value for each in found] == pytest.approx(
        [sklearn_metrics.accuracy_score(truth, predicted), *expected]
    )
    assert all(0 <= each.low <= each.value <= each.high <= 1 and each.low < each.high for each in found)


def test_precision_is_unknown_where_nothing_was_called_positive():
    assert class_metrics([0, 1], [0, 0], 2)["class_precision"] == (None, None, None)


@given(st.integers(1, 500), st.data())
def test_the_wilson_interval_equals_scipys(n, data):
    successes = data.draw(st.integers(0, n))
    assert wilson_interval(successes, n) == pytest.approx(stats.binomtest(successes, n).proportion_ci(method="wilson"))


@pytest.mark.parametrize("seed", range(10))
def test_map_equals_pycocotools(seed):
    random, images = np.random.default_rng(seed), []
    for _ in range(12):
        truth, found = Truth([], [], []), []
        for _ in range(random.integers(0, 5)):
            box, category, is_crowd = random.uniform(10, 50, 4), int(random.integers(1, 4)), random.random() < 0.15
            for values, value in zip(truth, ([*box[:2], *box[:2] + box[2:]], category, is_crowd), strict=True):
                values.append(value)
            for _ in range(random.choice([0, 1, 2, 110], p=[0.3, 0.35, 0.3, 0.05])):
                near = box + random.normal(0, 2, 4)
                found.append([*near[:2], *near[:2] + near[2:], round(random.random(), 1), category])
        images.append((found, truth))
    # An image that is left out of a draw counts for nothing, and one that all draws double changes nothing.
    weights = np.array([[1] * 12, [0] * 4 + [2] * 8])
    maps = mean_over_categories(Matches(images, COCO_IOUS).average_precisions(weights))
    for by_iou, counted in zip(maps, (images, images[4:]), strict=True):
        assert [by_iou.mean(), by_iou[0], by_iou[5]] == pytest.approx(pycocotools_maps(counted))


@pytest.mark.parametrize("seed", range(4))
def test_suppression_matches_a_plain_version(seed):
    random = np.random.default_rng(seed)
    corners, classes, kept = random.uniform(0, 0.5, (300, 2)), random.integers(0, 3, 300), []
    boxes = np.hstack([corners, corners + random.uniform(0.2, 0.5, (300, 2))])
    overlaps = iou(boxes, boxes)
    for box in range(300):
        kept += [box] * all(overlaps[box, other] <= 0.5 or classes[box] != classes[other] for other in kept)
    assert (suppress(boxes, classes, 0.5, 300), suppress(boxes, classes, 0.5, 7)) == (kept, kept[:7])


@given(*[st.integers(1, 40)] * 4)
def test_linear_resizing_takes_each_pixel_from_its_four_nearest(width, height, new_width, new_height):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    factors = (new_height / height, new_width / width, 1)
    expected = ndimage.zoom(pixels.astype(float), factors, order=1, mode="nearest", grid_mode=True)
    assert np.abs(fit_image(Image.fromarray(pixels), (new_width, new_height), "linear") - expected).max() < 2


def test_regression_fusion_learns_and_never_scores_an_image_by_its_own_label():
    random = np.random.default_rng(0)
    labels, groups = random.integers(0, 2, 60), np.arange(60) // 3
    features = random.normal(size=(60, 6))
    features[:, 2] += 4 * labels - 2
    predicted = predict_out_of_fold(features, labels, groups)
    assert (predicted == labels).mean() > 0.9
    features = random.normal(size=(60, 6))
    predicted = predict_out_of_fold(features, labels, groups)
    for group in range(20):
        flipped = np.where(groups == group, 1 - labels, labels)
        assert (predict_out_of_fold(features, flipped, groups) == predicted)[groups == group].all()


def test_best_and_worst_counts():
    scores = {"fp32": (0.9, 0.5), "fp16": (0.9, 0.5), "int8": (0.8, 0.5)}
    rows = [
        {"target": "t", "workload": "w", "method": "fused", "precision": precision, "accuracy": accuracy, "f1": f1}
        for precision, (accuracy, f1) in scores.items()
    ]
    assert [(row["best"], row["worst"], row["comparisons"]) for row in ranking_rows(rows)] == [
        (1, 0, 2),
        (1, 0, 2),
        (0, 1, 2),
    ]
