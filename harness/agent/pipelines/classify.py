"""One image in, the top class out."""

from __future__ import annotations

from typing import Any

from harness.agent.pipelines.answers import lone_output_answer, outputs_answer
from harness.agent.pipelines.base import Pipeline


class Classify(Pipeline):
    def run(self, source: str) -> dict[str, Any]:
        self.network.set_image(self.open_image(source))
        self.network.invoke()
        probabilities = self.network.probabilities()
        top = int(probabilities.argmax())
        return {"class": top, "score": float(probabilities[top]), "class_count": probabilities.size}

    def describe(self, result: Any) -> dict[str, Any]:
        """A regressor has the shape of a classifier. Where it may be one, its values are kept to compare by."""
        answer = lone_output_answer(self.network, 0)
        if self._job["class_outputs"]:
            return answer
        outputs = {self.network.outputs[0]["name"]: self.network.output()}
        return {**outputs_answer(outputs, (), self._job["keeps_arrays"]), **answer}
