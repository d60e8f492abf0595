"""A gate's result as a table, Markdown, JUnit XML and JSON."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from harness.agent.job import SINGLE_ROLE
from harness.analysis.verdicts import UNDECIDED, Cause, CellVerdict, Change, Check, GateResult, Move
from harness.files import write_atomically, write_json
from harness.metrics import END_TO_END, PROCESS_METRICS, SAMPLE_METRICS
from harness.render.tables import Table, rounded
from harness.render.text_tables import markdown_table, markdown_text
from harness.store.layout import GATE_FILE, GATE_MARKDOWN_FILE, JUNIT_FILE
from harness.store.record import read_json

_XML_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def change_text(change: Change) -> str:
    interval = "unbounded" if change.low is None or change.high is None else f"{change.low:+.1%} to {change.high:+.1%}"
    return f"{change.change:+.1%} ({interval})"


def check_text(check: Check) -> str:
    value = "could not be measured" if check.value is None else f"is {check.value:.4g}"
    outcome = {"pass": "within", "regression": "past"}.get(check.verdict, "with")
    return f"{check.name} {value}, {outcome} the limit of {check.limit:g}."


def headline(result: GateResult) -> str:
    verdicts = [cell.verdict for cell in result.cells]
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(verdicts))
    if changed := sum(cell.agreement is not None and cell.agreement < 1 for cell in result.cells):
        counts += f"; the answers changed in {changed}"
    return f"{result.verdict.capitalize()}: {result.candidate} against {result.baseline} ({counts})"


def verdict_table(result: GateResult) -> Table:
    judged = {change.metric for cell in result.cells for change in cell.changes}
    metrics = [*SAMPLE_METRICS, *(name for name in PROCESS_METRICS if name in judged)]
    rows = []
    for cell in result.cells:
        changes = {change.metric: change for change in cell.changes}
        total = changes.get(END_TO_END)
        rows.append(
            [
                *(cell.workload, cell.target, cell.precision, cell.verdict),
                *(change_text(changes[metric]) if metric in changes else "" for metric in metrics),
                f"{total.threshold * 100:g}%" if total else "",
                *((rounded(total.old), rounded(total.new)) if total else ("", "")),
                f"{cell.stage} {cell.stage_change_ms:+.3g} ms" if cell.stage else "",
            ]
        )
    header = [
        "workload",
        "device",
        "precision",
        "verdict",
        *metrics,
        "threshold",
        "old ms",
        "new ms",
        "stage that moved",
    ]
    return Table("Changes, with intervals that hold together at 95%", header, rows)


def cell_remarks(cell: CellVerdict) -> list[str]:
    figures: list[Change | Move] = [*(each for each in cell.changes if each.metric in PROCESS_METRICS), *cell.moves]
    lasting = [each for each in cell.changes if each.calls]
    differences = [f"What differs: {'; '.join(cell.differences)}."] * bool(cell.differences)
    why = [*map(_cause_text, cell.causes), *differences, *filter(None, [cell.answers])]
    return [
        *map(check_text, cell.checks),
        *why,
        *map(_figure_text, figures),
        *map(_lasting_text, lasting),
        *cell.details,
    ]


def _cause_text(cause: Cause) -> str:
    network = "" if cause.network == SINGLE_ROLE else f" of {cause.network}"
    times = f"from {rounded(cause.old_ms)} to {rounded(cause.new_ms)} ms"
    what = f"slowed {times}" if cause.change == "slowed" else f"was {cause.change}"
    how = f" ({cause.how})" if cause.how else ""
    return f"{cause.change_ms:+.3g} ms: {cause.operator} {cause.name} (operator {cause.index}{network}) {what}{how}."


def cell_facts(cell: CellVerdict) -> list[str]:
    return [*(f"{change.metric} {change_text(change)}." for change in cell.changes), *cell_remarks(cell)]


def _figure_text(figure: Change | Move) -> str:
    metric = PROCESS_METRICS[figure.metric]
    moved = f"from {rounded(figure.old)} to {rounded(figure.new)} {metric.unit} ({figure.new / figure.old - 1:+.0%})"
    limit = f"The threshold is {figure.threshold * 100:g}%" if isinstance(figure, Change) else None
    return f"{metric.title} went {moved}. {limit or f'To gate on it, set {metric.threshold_key}'}."


def _lasting_text(change: Change) -> str:
    if change.is_at_end:
        return f"It slows as it runs: the {change.metric} figures are those after {change.calls} calls."
    return f"The {change.metric} figures are those of long-lived processes, where stalls and drift show."


def remarks(result: GateResult) -> list[str]:
    return [
        *(f"{cell.key}: {remark}" for cell in result.cells for remark in cell_remarks(cell)),
        *(f"Differs: {difference}" for difference in result.differences),
        *result.notes,
    ]


def markdown(result: GateResult) -> str:
    bullets = "".join(f"- {markdown_text(remark)}\n" for remark in remarks(result))
    return f"### {markdown_text(headline(result))}\n\n{markdown_table(verdict_table(result))}\n{bullets}"


def junit(result: GateResult) -> str:
    verdicts = [cell.verdict for cell in result.cells]
    counts = {
        "tests": len(verdicts),
        "failures": verdicts.count("regression"),
        "errors": sum(verdict in UNDECIDED for verdict in verdicts),
        "skipped": verdicts.count("new") + verdicts.count("removed"),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(n) for key, n in counts.items()}, name=f"harness {result.kind}"
    )
    for cell in result.cells:
        name = f"{cell.workload} {cell.precision}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=cell.target, name=name, time=f"{cell.seconds or 0:.3f}"
        )
        lines = cell_facts(cell)
        tag = (
            "error"
            if cell.verdict in UNDECIDED
            else {"regression": "failure", "new": "skipped", "removed": "skipped"}.get(cell.verdict)
        )
        if tag:
            ElementTree.SubElement(case, tag, message=" ".join([f"{cell.verdict}:", *lines])).text = "\n".join(
                [cell.verdict, *lines]
            )  # GitLab shows the text, and not the message
        ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    ElementTree.indent(root)
    return _XML_ILLEGAL.sub(
        "?", '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode")
    )


def write_outputs(result: GateResult, folder: Path) -> None:
    write_json(folder / GATE_FILE, msgspec.to_builtins(result))
    write_atomically(folder / GATE_MARKDOWN_FILE, markdown(result))
    write_atomically(folder / JUNIT_FILE, junit(result))


def stored_verdicts(folder: Path) -> GateResult | None:
    return read_json(folder / GATE_FILE, GateResult) if (folder / GATE_FILE).exists() else None


def append_step_summary(result: GateResult) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(markdown(result) + "\n")
