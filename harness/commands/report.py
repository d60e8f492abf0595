"""`report` and `export`: rebuild or merge runs, and write them out in the forms asked for."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.commands.merge import merge_runs
from harness.files import require_replaceable, write_atomically
from harness.render import exports
from harness.render.accuracy_table import accuracy_table
from harness.render.choice_table import choice_table
from harness.render.profile_tables import profile_tables
from harness.render.tables import Table, timing_tables, write_tables
from harness.render.text_tables import latex_table, markdown_table
from harness.render.verdicts import stored_verdicts, verdict_table
from harness.store.archive import Archive
from harness.store.run import LATEST, Run, find_run
from harness.workspace.folder import Workspace

# For each form: its file, and a pattern of what the harness writes there.
_TITLE = "(?:End-to-end latency|Changes, with intervals|Accuracy, and agreement|Accuracy in percent|.*: stages, in ms)"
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
    gates = [result for run in runs if (result := stored_verdicts(run.folder))]
    accuracy = [table for run in runs if (table := accuracy_table(run)).rows]
    archive = Archive(workspace.results_dir, runs)
    profiles = [table for run in runs for table in profile_tables(run)]
    choices = list(map(choice_table, archive.scored_alike(runs)))
    report = Report(main, [*map(verdict_table, gates), *accuracy, *profiles, *choices], [], [])
    if not choices and main.has_timings and archive.has_scores_of_others(main):
        report.notes.append(
            "There is no table of which to ship: the evaluations are of other files, settings or pipelines than "
            "this run. Give `run` and `evaluate` the same files and options, and real inputs such as --images."
        )
    contents = {
        form: "\n".join(map(render, [*timing_tables(main), *report.other_tables]))
        for form, render in (("markdown", markdown_table), ("latex", latex_table))
        if form in forms
    }
    if "html" in forms:
        from harness.render.html.page import render_page

        shown = main if main.has_timings else archive.newest_timings_of(main) or main
        named = [run for run in runs if run.record.kind == "profile"]
        profiled = named or ([newest] if (newest := archive.newest_profile_of(shown)) else [])
        contents["html"] = render_page(shown, gates, choices, accuracy, profiled, archive)
        report.notes += [f"Left out of the history: {reason}" for reason in archive.unreadable]
    for form, content in contents.items():
        report.written.append((out or main.folder) / _FILES[form][0])
        report.written[-1].parent.mkdir(parents=True, exist_ok=True)
        write_atomically(report.written[-1], content)
    return report


def export(workspace: Workspace, name: str, tool: str, out: Path | None) -> tuple[Run, object]:
    run = Run(find_run(name, workspace.results_dir)).require_timings()
    content = exports.pytest_benchmark(run) if tool == "pytest-benchmark" else exports.github_action_benchmark(run)
    if out:
        require_replaceable(out, exports.OWN_CONTENT, "Move it, or name another file as --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, json.dumps(content, indent=2))
    return run, content
