"""A run's tables, remarks and problems, on the terminal."""

from harness.analysis.summary import summarize
from harness.cli.output import ExitCode, complain, note, print_json, print_table, say
from harness.render.remarks import problems, remarks
from harness.render.tables import speedup_table, wide_table
from harness.store.run import Run


def show_run(run: Run, *, as_json: bool) -> ExitCode:
    summary = summarize(run)
    if as_json:
        print_json({"folder": run.folder, "summary": summary, "notes": run.record.notes + remarks(run)})
        for remark in remarks(run):
            note(remark)
    else:
        for remark in remarks(run):
            say(remark)
        say(f"Results: {run.folder}\n")
        if any(row["n"] for row in summary):
            for name in ("memory", "invoke"):
                title, header, rows = wide_table(summary, name)
                print_table(title, header[:-2], [row[:-2] for row in rows])
        print_table(*wide_table(summary, "latency"))
        if (speedups := speedup_table(summary)).rows:
            print_table(*speedups)
    return show_problems(run)


def show_problems(run: Run) -> ExitCode:
    for problem in problems(run):
        complain(problem)
    return ExitCode.OK if run.is_sound else ExitCode.NOT_MEASURED
