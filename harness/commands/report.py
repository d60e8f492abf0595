"""`harness report`: rebuilds or merges runs, and writes them out in the forms asked for."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.analysis.summary import summarize
from harness.analysis.verdicts import GateResult
from harness.errors import UsageError
from harness.files import require_replaceable, write_atomically
from harness.render import verdicts
from harness.render.accuracy_table import accuracy_table
from harness.render.tables import QUANTITIES, Table, speedup_table, wide_table, write_tables
from harness.render.text_tables import latex_table, markdown_table
from harness.store.layout import GATE_FILE
from harness.store.merge import merge_runs
from harness.store.run import LATEST, Run, find_run
from harness.workspace.folder import Workspace

# For each form: its file, and a pattern of what the harness writes there.
_TITLE = "(?:End-to-end latency|Changes, with intervals|Accuracy, and agreement)"
_FILES = {
    "markdown": ("report.md", rf"(?:\*\*{_TITLE}.*\n(?:(?:\*\*|\|).*\n|\n)*)?"),
    "latex": ("report.tex", rf"(?:\\begin.table.\n\\centering\n\\caption.{_TITLE}(?s:.*)\\end.table.\n)?"),
    "html": ("report.html", r"(?s)\s*<!doctype html>.{,500}<title>harness report .*"),
}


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
    if folder := out or (None if len(timed) > 1 else (timed or runs)[-1].folder):
        for name, own_content in map(_FILES.__getitem__, forms):
            require_replaceable(folder / name, own_content, "Move it, or name another folder as --out.")
    if len(timed) > 1 or (timed and out and out.resolve() != timed[0].folder):
        main = merge_runs(timed, workspace, out)
    elif timed:
        main = timed[0]
        write_tables(main)
    else:
        main = runs[-1]
    gates = [_read_gate(run.folder / GATE_FILE) for run in runs if (run.folder / GATE_FILE).exists()]
    accuracy = [table for run in runs if (table := accuracy_table(run)).rows]
    report = Report(main, [*map(verdicts.verdict_table, gates), *accuracy], [], [])
    contents = {}
    if {"markdown", "latex"} & set(forms):
        summary = summarize(main) if main.has_timings else []
        tables = [wide_table(summary, name) for name in QUANTITIES if summary]
        tables += [table for table in (speedup_table(summary), *report.other_tables) if table.rows]
        for form, render in (("markdown", markdown_table), ("latex", latex_table)):
            if form in forms:
                contents[form] = "\n".join(map(render, tables))
    if "html" in forms:
        from harness.render.html.page import render_page
        from harness.store.archive import Archive

        archive = Archive(workspace.results_dir, runs)
        shown = main if main.has_timings else archive.newest_timings_of(main) or main
        contents["html"] = render_page(shown, gates, accuracy, archive)
        report.notes += [f"Left out of the history: {reason}" for reason in archive.unreadable]
    for form, content in contents.items():
        report.written.append((out or main.folder) / _FILES[form][0])
        report.written[-1].parent.mkdir(parents=True, exist_ok=True)
        write_atomically(report.written[-1], content)
    return report


def _read_gate(path: Path) -> GateResult:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), GateResult)
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}. Restore it, or run the gate again.") from None
