"""A variant's answers, computed on a target and kept on disk so that memory stays flat."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.agent.frames import Message
from harness.boards.fleet import Board
from harness.plan.variants import Variant


class Answers:
    """One JSON line for each input, in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        self.inference_s = 0.0
        path.parent.mkdir(exist_ok=True)
        path.write_text("")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with open(self.path, encoding="utf-8") as file:
            yield from map(json.loads, file)

    def collect(self, board: Board, variant: Variant) -> "Answers":
        """After a fault, goes on from the first input that has no answer."""
        sources = variant.inputs.sources

        def record(event: Message) -> None:
            with open(self.path, "a", encoding="utf-8") as file:
                for sample in event["samples"]:
                    file.write(json.dumps(sample["answer"] | {"input": sources[sample["source"]]["name"]}) + "\n")
                    self.inference_s += sum(sample["stages_ns"].values()) / 1e9
            self.count += len(event["samples"])
            board.observer.advance(board.target.name, len(event["samples"]))

        board.observer.status(board.target.name, f"{variant.workload.name} {variant.precision}, {len(sources)} inputs")
        board.attempt(lambda agent: agent.call("predict", on_event=record, job=variant.job, first_source=self.count))
        return self
