"""Measures one cell's two sides in paired rounds, until its verdict is clear or its time is spent."""

import time

from harness.agent.explain import KILLED
from harness.agent.frames import Message
from harness.deploy.client import AgentClient, WorkerDiedError
from harness.deploy.fleet import Board
from harness.errors import MeasureError
from harness.gate.sequence import PairedSequence
from harness.gate.verdicts import CellVerdict
from harness.measure.variants import Variant
from harness.results.csv_log import CsvLog
from harness.results.remarks import SPOILED_CURES
from harness.results.samples import sample_row
from harness.results.writer import RunWriter

PAIRS_FILE = "pairs.csv"
PAIR_COLUMNS = ("round", "pair", "side", "input", "total_ms", "invoke_ms", "spoiled")
_SIDES = ("baseline", "candidate")
_ROUNDS_A_BUDGET = 12
_SPOILED_ROUNDS_IN_A_ROW = 3
_APART = "The two sides do not fit in memory together, so whole processes took turns. That is less precise."


class PairedCell:
    def __init__(
        self,
        board: Board,
        writer: RunWriter,
        log: CsvLog,
        verdict: CellVerdict,
        sides: tuple[Variant, Variant],
    ) -> None:
        self._board = board
        self._writer = writer
        self._log = log
        self._verdict = verdict
        self._sides = sides
        self._jobs = [side.job for side in sides]
        self._together = True
        self._number = 0

    def measure(self, sequence: PairedSequence) -> None:
        board, verdict, start_s = self._board, self._verdict, time.monotonic()
        memory: Message = {
            "model_mb": [side.size_bytes / 1e6 for side in self._sides],
            "limit_mb": board.target.settings.memory_mb,
        }
        self._together = board.attempt(lambda agent: agent.call("fit_together", jobs=self._jobs, **memory))
        spoiled_in_a_row, is_decided = 0, False
        while not is_decided:
            found = board.attempt(lambda agent: self._round(agent, sequence))
            self._record(found)
            spoiled_in_a_row = spoiled_in_a_row + 1 if found["spoiled"] else 0
            if spoiled_in_a_row == _SPOILED_ROUNDS_IN_A_ROW:
                raise MeasureError(SPOILED_CURES[found["spoiled"]])
            if not found["spoiled"]:
                sequence.add_round(found["stages_ns"], [facts["peak_rss_mb"] or 0 for facts in found["facts"]])
                changes, is_decided = sequence.look(time.monotonic() - start_s)
                verdict.samples, verdict.processes = sequence.pairs, sequence.rounds
        verdict.changes, verdict.seconds = changes, time.monotonic() - start_s
        verdict.name_moved_stage(*sequence.stage_means_ms())
        old_state, new_state = (facts["xnnpack"] for facts in found["facts"])
        if old_state != new_state:
            verdict.details.append(
                f"XNNPACK took the graph: {old_state or 'unknown'} before, {new_state or 'unknown'} now."
            )
        if not self._together:
            verdict.details.append(_APART)

    def _round(self, agent: AgentClient, sequence: PairedSequence) -> Message:
        try:
            found: Message = agent.call(
                "round",
                together=self._together,
                jobs=self._jobs,
                number=self._number,
                first_source=sequence.pairs,
                max_s=sequence.time_budget_s / _ROUNDS_A_BUDGET,
            )
        except WorkerDiedError as error:
            if KILLED in str(error):  # a container's limit shows in no other way
                self._together = False
            raise
        self._number += 1
        return found

    def _record(self, found: Message) -> None:
        sources = self._sides[1].inputs.sources
        shared = {"round": self._number, "spoiled": found["spoiled"]}
        rows = [
            shared | {"pair": pair + 1, "side": side, "input": sources[source]["name"]} | sample_row(samples[pair])
            for pair, source in enumerate(found["sources"])
            for side, samples in zip(_SIDES, found["stages_ns"], strict=True)
        ]
        with self._writer.lock:
            self._log.append(self._verdict.key, rows)
