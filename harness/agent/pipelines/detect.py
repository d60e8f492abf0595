"""One image in, boxes out: from TFLite's detection operator, or from raw boxes and scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL.Image import Image

from harness.agent.inference.network import Network
from harness.agent.inference.tensors import softmax
from harness.agent.pipelines.base import Pipeline
from harness.agent.pipelines.boxes import decode_ssd, suppress

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes, scores, classes

_SWAP_AXES = [1, 0, 3, 2]


class Detector:
    def __init__(self, network: Network, settings: dict[str, Any], files: dict[str, str]) -> None:
        self._network = network
        self._settings = settings
        self._outputs = settings["outputs"]  # positions of boxes, scores and, if any, classes and count
        self._anchors = np.load(files["anchors"]).reshape(-1, 4) if settings["boxes"] == "ssd" else None

    def detect(self, image: Image) -> list[dict[str, Any]]:
        self._network.set_image(image)
        self._network.invoke()
        boxes, scores, classes = self._suppressed() if len(self._outputs) == 2 else self._finished()
        return [
            {"box": box, "score": score, "class": int(class_index)}
            for box, score, class_index in zip(boxes.clip(0, 1).tolist(), scores.tolist(), classes.tolist())
        ]

    def _as_corners(self, boxes: np.ndarray) -> np.ndarray:
        return boxes if self._settings["boxes"] == "xyxy" else boxes[:, _SWAP_AXES]

    def _finished(self) -> Candidates:
        boxes, scores, classes, count = (self._network.output(position) for position in self._outputs)
        scores = scores.reshape(-1)[: int(count.reshape(-1)[0])]  # later rows may hold garbage
        kept = np.argsort(-scores, kind="stable")[: self._settings["max_boxes"]]
        kept = kept[scores[kept] > self._settings["min_score"]]
        return self._as_corners(boxes.reshape(-1, 4)[kept]), scores[kept], classes.reshape(-1)[kept]

    def _suppressed(self) -> Candidates:
        settings = self._settings
        boxes, scores = (self._network.output(position) for position in self._outputs)
        boxes = boxes.reshape(-1, boxes.shape[-1])[:, :4]  # further columns are key points
        scores = scores.reshape(len(boxes), -1)
        if settings["scores"] == "softmax":
            scores = softmax(scores)
        if settings["background"]:
            scores = scores[:, 1:]
        best = scores.max(axis=1)
        if settings["scores"] == "sigmoid":
            best = 1 / (1 + np.exp(-best.clip(-50, 50)))
        rows = np.flatnonzero(best > settings["min_score"])
        if self._anchors is None:
            boxes = self._as_corners(boxes[rows])
        else:
            boxes = decode_ssd(boxes[rows], self._anchors[rows], settings["box_scales"])
        best, classes = best[rows], scores[rows].argmax(axis=1)
        kept = suppress(boxes, best, settings["nms_iou"], settings["max_boxes"], classes)
        return boxes[kept], best[kept], classes[kept]


class Detect(Pipeline):
    def setup(self) -> None:
        self._detector = Detector(self.network, self.settings, self.files)

    def run(self, source: str) -> dict[str, Any]:
        boxes = self._detector.detect(self.open_image(source))
        self.count("boxes", len(boxes))
        return {"boxes": boxes}
