"""The verdicts of `gate` and `compare`, on the terminal and as an exit code."""

from pathlib import Path

import msgspec

from harness.analysis.verdicts import UNDECIDED, GateResult
from harness.cli.output import ExitCode, note, print_json, print_table, say
from harness.render import verdicts


def show_gate(result: GateResult, folder: Path, *, as_json: bool) -> ExitCode:
    if as_json:
        print_json(msgspec.to_builtins(result) | {"folder": folder})
    else:
        print_table(*verdicts.verdict_table(result))
        for remark in verdicts.remarks(result):
            say(remark)
        say(f"Results: {folder}")
        say(verdicts.headline(result))
    try:
        verdicts.append_step_summary(result)
    except OSError as error:  # the verdict must still decide the exit code
        note(f"Cannot write GITHUB_STEP_SUMMARY: {error.strerror}.")
    if result.verdict == "regression":
        return ExitCode.REGRESSION
    return ExitCode.NOT_MEASURED if result.verdict in UNDECIDED else ExitCode.OK
