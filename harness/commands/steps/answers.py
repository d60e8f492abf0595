"""A variant's answers, computed on a target and kept on disk so that memory stays flat."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness.agent.protocol import ServerApi
from harness.boards.fleet import Board
from harness.pipelines.base import Answer
from harness.plan.variants import Variant


class Answers:
    """One JSON line for each input, in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        self.inference_s = 0.0
        path.parent.mkdir(exist_ok=True)
        path.write_text("")

    def __iter__(self) -> Iterator[Answer]:
        with open(self.path, encoding="utf-8") as file:
            yield from map(json.loads, file)

    def collect(self, board: Board, variant: Variant) -> "Answers":
        """After a fault, goes on from the first input that has no answer."""
        names = variant.inputs.names

        def record(agent: ServerApi) -> None:
            for samples in agent.predict(variant.job, self.count):
                with open(self.path, "a", encoding="utf-8") as file:
                    for sample in samples:
                        file.write(json.dumps(sample["answer"] | {"input": names[sample["source"]]}) + "\n")
                        self.inference_s += sum(sample["stages_ns"].values()) / 1e9
                self.count += len(samples)
                board.observer.advance(board.target.name, len(samples))

        board.status(f"{variant}, {len(names)} inputs")
        board.attempt(record)
        return self
