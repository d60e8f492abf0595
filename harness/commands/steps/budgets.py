"""A gate's budgets. They are measured unpaired, since taking turns evicts caches."""

from typing import Any

from harness.agent.frames import Message
from harness.analysis import long_lived
from harness.analysis.sequence import DEFAULT_TIME_BUDGET_S
from harness.analysis.summary import latency_statistics, summarize_cell
from harness.analysis.verdicts import CellVerdict, ceiling_check
from harness.boards.client import AgentClient
from harness.boards.fleet import Board
from harness.commands.run import RunSettings
from harness.commands.steps import timing
from harness.errors import MeasureError
from harness.plan.variants import Variant
from harness.render.remarks import SPOILED_CURES
from harness.store.csv_log import CsvLog
from harness.store.layout import LONG_LIVED_FILE
from harness.store.samples import SAMPLE_COLUMNS, Samples, block_rows
from harness.store.writer import RunWriter
from harness.workspace.limits import Limits


class Budgets:
    def __init__(self, writer: RunWriter, settings: RunSettings) -> None:
        self._writer = writer
        self._settings = settings
        self._log = CsvLog(writer.run.folder / LONG_LIVED_FILE, SAMPLE_COLUMNS)

    def check(self, board: Board, variant: Variant, limits: Limits, verdict: CellVerdict) -> None:
        """Each budget must hold both as `harness run` measures, and in a long-lived process."""
        fresh = self._in_fresh_processes(board, variant)
        if limits.budget:
            cap_s = long_lived.time_cap_s(limits.time_budget_s or DEFAULT_TIME_BUDGET_S)
            lasting = board.attempt(lambda agent: self._in_one_process(board, agent, variant, verdict, cap_s))
            for name, limit in limits.budget.items():
                value = None if fresh[name] is None else max(fresh[name], lasting.get(name) or fresh[name])
                verdict.checks.append(ceiling_check(name, limit, value))
            verdict.watched_calls = max(verdict.watched_calls, lasting["n"])
            verdict.details.append(
                f"A budget's figure is the worse of {fresh['n']} calls in fresh processes, and {lasting['n']} in one."
            )

    def _in_fresh_processes(self, board: Board, variant: Variant) -> dict[str, Any]:
        record = timing.plan_cell(board.target.name, variant, self._settings.planned(variant))
        self._writer.record.cells.append(record)
        timing.measure_cells(board, self._writer, [(record, variant)], self._settings.process_count)
        with self._writer.lock:
            summary = summarize_cell(self._writer.run, record)
        if summary["status"] != "ok":
            raise MeasureError(record.error or SPOILED_CURES[summary["status"]])
        return summary

    def _in_one_process(
        self, board: Board, agent: AgentClient, variant: Variant, verdict: CellVerdict, cap_s: float
    ) -> dict[str, Any]:
        samples, last = Samples(), dict[str, Any]()

        def record(event: Message) -> None:
            last.update(event)
            if event["event"] == "block":
                rows = block_rows(event, 1, variant.inputs.sources)
                samples.add_rows(rows)
                with self._writer.lock:
                    self._log.append(verdict.key, rows)

        board.observer.status(verdict.target, f"{verdict.workload} {verdict.precision}, in a long-lived process")
        plan: Message = {"count": long_lived.LONG_LIVED_CALLS, "max_s": cap_s, "first_source": 0}
        agent.call("measure", on_event=record, job=variant.job, cooldown_s=board.target.settings.cooldown_s, **plan)
        if last["event"] == "stayed_spoiled":
            raise MeasureError(SPOILED_CURES[last["reason"]])
        return latency_statistics(samples) | {"n": samples.sound_count, "peak_rss_mb": last["peak_rss_mb"]}
