"""`harness report`: rebuilds or merges runs, and writes them out in the forms asked for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.files import write_atomically
from harness.gate import formats
from harness.gate.verdicts import GATE_FILE, GateResult
from harness.results.accuracy_table import accuracy_table
from harness.results.merge import merge_runs
from harness.results.run import LATEST, Run, find_run
from harness.results.summary import summarize
from harness.results.tables import QUANTITIES, Table, wide_table, write_tables
from harness.results.text_tables import latex_table, markdown_table
from harness.workspace.folder import Workspace


@dataclass
class Report:
    run: Run  # the one with timings, if any has them
    other_tables: list[Table]
    written: list[Path]
    notes: list[str]


def build_report(workspace: Workspace, names: Sequence[str], out: Path | None, forms: Collection[str]) -> Report:
    runs = [
        Run(folder) for folder in dict.fromkeys(find_run(name, workspace.results_dir) for name in names or [LATEST])
    ]
    timed = [run for run in runs if run.has_timings]
    if len(timed) > 1 or (timed and out and out.resolve() != timed[0].folder):
        main = merge_runs(timed, workspace, out)
    elif timed:
        main = timed[0]
        write_tables(main)
    else:
        main = runs[-1]
    gates = [_read_gate(run.folder / GATE_FILE) for run in runs if (run.folder / GATE_FILE).exists()]
    accuracy = [table for run in runs if (table := accuracy_table(run)).rows]
    report = Report(main, [*map(formats.verdict_table, gates), *accuracy], [], [])
    contents = {}
    if {"markdown", "latex"} & set(forms):
        summary = summarize(main) if main.has_timings else []
        tables = [wide_table(summary, name) for name in QUANTITIES if summary] + report.other_tables
        for form, name, render in (("markdown", "report.md", markdown_table), ("latex", "report.tex", latex_table)):
            if form in forms:
                contents[name] = "\n".join(map(render, tables))
    if "html" in forms:
        from harness.report.archive import Archive
        from harness.report.page import render_page

        archive = Archive(workspace.results_dir, runs)
        shown = main if main.has_timings else archive.newest_timings_of(main) or main
        contents["report.html"] = render_page(shown, gates, accuracy, archive)
        report.notes += [f"Left out of the history: {reason}" for reason in archive.unreadable]
    for name, content in contents.items():
        report.written.append((out or main.folder) / name)
        report.written[-1].parent.mkdir(parents=True, exist_ok=True)
        write_atomically(report.written[-1], content)
    return report


def _read_gate(path: Path) -> GateResult:
    try:
        return msgspec.json.decode(path.read_bytes(), type=GateResult)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is damaged: {error}. Restore it, or run the gate again.") from None
