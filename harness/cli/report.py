"""`harness report`"""

from pathlib import Path

import click

from harness.cli import options
from harness.cli.output import ExitCode, note, print_json, print_table, say


@click.command("report")
@click.argument("names", nargs=-1, metavar="[RUN]...", type=click.Path())
@click.option("--html", is_flag=True, help="Write report.html, one page that works offline.")
@click.option("--markdown", is_flag=True, help="Write the tables to report.md.")
@click.option("--latex", is_flag=True, help="Write the tables to report.tex.")
@options.out
@options.as_json
def command(names: tuple[str, ...], out: Path | None, as_json: bool, **forms: bool) -> ExitCode:
    """Rebuild tables, merge runs, write the HTML report.

    With no RUN it takes the latest. Several runs are merged into a new one. Models that were
    evaluated on the same labels stand in one table, with their latency.

    \b
    Examples:
      harness report --html
      harness report pi-run phone-run --out merged --markdown
    """
    from harness.cli.show import show_problems, show_run
    from harness.commands.report import build_report

    report = build_report(options.workspace(), names, out, [form for form, wanted in forms.items() if wanted])
    for text in [*report.run.record.notes, *report.notes]:
        note(text)
    tables = [table._asdict() for table in report.other_tables]
    if report.run.has_timings:
        exit_code = show_run(report.run, as_json=as_json, tables=tables)
    else:
        exit_code = show_problems(report.run)
        if as_json:
            print_json({"folder": report.run.folder, "tables": tables})
    if not as_json:
        for table in report.other_tables:
            print_table(*table)
        for path in report.written:
            say(f"Wrote {path}")
    return exit_code
