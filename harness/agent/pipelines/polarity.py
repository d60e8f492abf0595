"""The paper's detector: salient boxes, a polarity for the image and for each patch, and their fusion."""

from __future__ import annotations

from typing import Any

from PIL.Image import Image

from harness.agent.inference.images import crop_box
from harness.agent.inference.network import Network
from harness.agent.pipelines import fusion
from harness.agent.pipelines.base import Pipeline
from harness.agent.pipelines.detect import Detector


class Polarity(Pipeline):
    last_stage = "fusion"

    def setup(self) -> None:
        self._detector = Detector(self.networks["detector"], self.settings, self.files)

    def whole_image_networks(self) -> list[Network]:
        return [self.networks["detector"], self.networks["image"]]

    def run(self, source: str) -> dict[str, Any]:
        image = self.open_image(source)
        image_polarity = self._classify(self.networks["image"], image)
        boxes = self._detector.detect(image)
        self.lap(self.networks["detector"].postprocess_stage)
        patches = []
        for box in boxes:
            box["cluster"] = fusion.size_cluster(box["box"])
            if box["cluster"] is not None:
                box["polarity"] = self._classify(self.networks["patch"], crop_box(image, box["box"]))
                patches.append((box["cluster"], box["polarity"]))
        self.count("patches", len(patches))
        sums = fusion.cluster_sums(patches)
        polarity = fusion.fuse(sums, image_polarity)
        return {
            "class": int(polarity > 0),
            "class_count": 2,
            "polarity": polarity,
            "image_polarity": image_polarity,
            "cluster_sums": sums,
            "boxes": boxes,
        }

    def _classify(self, network: Network, image: Image) -> float:
        network.set_image(image)
        network.invoke()
        polarity = fusion.polarity_of(*network.probabilities())
        self.lap(network.postprocess_stage)
        return polarity
