"""One image in, the top class out."""

from __future__ import annotations

from typing import Any

from harness.agent.pipelines.base import Pipeline


class Classify(Pipeline):
    def run(self, source: str) -> dict[str, Any]:
        self.network.set_image(self.open_image(source))
        self.network.invoke()
        probabilities = self.network.probabilities()
        top = int(probabilities.argmax())
        return {"class": top, "score": float(probabilities[top]), "class_count": probabilities.size}
