"""Train the saliency detector with SSD's loss, on one set of boxes after another."""

from collections.abc import Sequence
from functools import partial

import torch
from torch.nn import functional
from torchvision.ops import box_iou

from harness.training.features import Features, View
from harness.training.loop import Trainer
from harness.training.networks.anchors import anchor_corners, encode_boxes
from harness.training.networks.ssd import Detector, build_detector
from harness.training.progress import Report, prefixed
from harness.training.recipe import Recipe
from harness.training.samples import Sample
from harness.training.store import fingerprint, stored_path
from harness.training.views import view_boxes

MATCH_IOU = 0.5
NEGATIVES_A_POSITIVE = 3
HEAD_RATE, BODY_RATE, SCRATCH_RATE = 1e-3, 5e-4, 4e-3


def match_anchors(boxes: torch.Tensor, anchors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Which anchors hold an object, and the offsets to it. Each box gets at least its best anchor."""
    if not len(boxes):
        return torch.zeros(len(anchors), dtype=torch.bool), torch.zeros(len(anchors), 4)
    overlaps = box_iou(boxes, anchor_corners(anchors))
    overlaps[torch.arange(len(boxes)), overlaps.argmax(dim=1)] = 1.0
    best_overlap, best_box = overlaps.max(dim=0)
    return best_overlap >= MATCH_IOU, encode_boxes(boxes[best_box], anchors)


def ssd_loss(anchors: torch.Tensor, outputs: tuple[torch.Tensor, torch.Tensor], views: Sequence[View]) -> torch.Tensor:
    offsets, logits = outputs
    matches = [match_anchors(view_boxes(*view), anchors) for view in views]
    positive, targets = (torch.stack(part).to(offsets.device) for part in zip(*matches, strict=True))
    box_loss = functional.smooth_l1_loss(offsets[positive], targets[positive], reduction="sum")
    score_losses = functional.binary_cross_entropy_with_logits(logits[..., 0], positive.float(), reduction="none")
    # Nearly every anchor is empty, so only each image's hardest empty ones count.
    ranks = score_losses.detach().masked_fill(positive, -1).argsort(dim=1, descending=True).argsort(dim=1)
    hardest = ranks < NEGATIVES_A_POSITIVE * positive.sum(dim=1, keepdim=True).clamp(min=1)
    return (box_loss + score_losses[positive | hardest].sum()) / positive.sum().clamp(min=1)


def train_detector(sets: Sequence[Sequence[Sample]], recipe: Recipe, report: Report) -> Detector:
    detector = build_detector(recipe.load_backbone(), tuned_stages=recipe.tuned_stages)
    learner = detector.learner
    learner.expect_few_objects()
    features = Features(detector.frozen, detector.input)
    schedule = recipe.schedule(features)
    loss = partial(ssd_loss, learner.anchors)
    for number, samples in enumerate(sets, start=1):
        data = [sample.identity() for sample in samples]
        checkpoint = stored_path("checkpoints", fingerprint(detector), detector.input, schedule, data)
        optimizer = recipe.optimizer(learner, HEAD_RATE if recipe.source.pretrained else SCRATCH_RATE, BODY_RATE)
        set_report = prefixed(report, f"set {number}/{len(sets)}") if len(sets) > 1 else report
        Trainer(learner, features, loss, optimizer, schedule, set_report).fit(samples, checkpoint=checkpoint)
    return detector
