"""Runs and verdicts, on the terminal and as an exit code."""

import msgspec

from harness.analysis.summary import summarize
from harness.analysis.verdicts import UNDECIDED, GateResult
from harness.cli.output import ExitCode, exit_code_for, note, print_json, print_table, say
from harness.metrics import END_TO_END, TABLE_METRICS
from harness.render import verdicts
from harness.render.remarks import problems, remarks
from harness.render.tables import fps_table, speedup_table, wide_table
from harness.store.run import Run


def show_run(run: Run, *, as_json: bool, **more_json: object) -> ExitCode:
    summary = summarize(run)
    for remark in remarks(run):
        (note if as_json else say)(remark)
    if as_json:
        print_json({"folder": run.folder, "summary": summary, "notes": run.record.notes + remarks(run)} | more_json)
    else:
        say(f"Results: {run.folder}\n")
        if any(row["n"] or row["provisional_ms"] for row in summary):
            for name in (name for name in reversed(TABLE_METRICS) if name != END_TO_END):
                title, header, rows = wide_table(summary, TABLE_METRICS[name])
                print_table(title, header[:-2], [row[:-2] for row in rows])
        print_table(*wide_table(summary, TABLE_METRICS[END_TO_END]))
        for table in (table for table in (fps_table(summary), speedup_table(summary)) if table.rows):
            print_table(*table)
    return show_problems(run)


def show_problems(run: Run) -> ExitCode:
    return exit_code_for(problems(run))


def show_gate(result: GateResult, run: Run, *, as_json: bool) -> ExitCode:
    if as_json:
        print_json(msgspec.to_builtins(result) | {"folder": run.folder})
    else:
        print_table(*verdicts.verdict_table(result))
        for remark in verdicts.remarks(result):
            say(remark)
        say(f"Results: {run.folder}")
        say(verdicts.headline(result))
    try:
        verdicts.append_step_summary(result)
    except OSError as error:  # the verdict must still decide the exit code
        note(f"Cannot write GITHUB_STEP_SUMMARY: {error.strerror}.")
    if result.verdict == "regression":
        return ExitCode.REGRESSION
    return ExitCode.NOT_MEASURED if result.verdict in UNDECIDED else ExitCode.OK
