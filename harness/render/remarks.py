"""What a reader of a run's tables must know to trust them."""

from collections.abc import Iterator

from harness.agent.protocol import HEATING
from harness.store.record import CellRecord, TargetRecord
from harness.store.run import Run

SPOILED_CURES = {
    "throttled": "The device throttled. Cool it, or measure that state on purpose with --sustained 10m. "
    "If you hold its clock down yourself, give that as `clock_mhz` in the target's file.",
    "undervoltage": "The supply voltage dropped. Use a stronger power supply and a shorter cable.",
    "busy": "Other programs kept taking the measured core. Stop them, or set another `core`. "
    "Memory figures still hold, but provisional times include what those programs took.",
    "unpinned": "The system moved the process off its core. On a phone, keep Termux on the screen.",
    "suspended": "The device went to sleep. Keep its screen on, and turn battery optimisation off.",
}
_HEAVY_OPERATORS = ("CONV", "FULLY_CONNECTED", "MATMUL", "LSTM", "RNN", "WHILE", "all of")
_INPUT_NOUNS = {
    "image": "real inputs (decoded from image files)",
    "arrays": "real inputs (read from array files)",
    "file": "real inputs (read from files)",
    "generated": "generated inputs",
}


def problems(run: Run) -> list[str]:
    """One line for each cause, however many cells it struck."""
    struck: dict[tuple[str, str], list[CellRecord]] = {}
    for cell in run.record.cells:
        if (status := run.status(cell)) != "ok":
            cause = cell.error or SPOILED_CURES.get(status, "Not complete. Finish it with `harness run --resume`.")
            struck.setdefault((cell.target, cause), []).append(cell)
    lines = [] if struck or run.is_sound else ["The run ended as it began. Finish it with `harness run --resume`."]
    for (target, cause), cells in struck.items():
        is_whole_target = len(cells) == sum(cell.target == target for cell in run.record.cells) > 1
        names = "" if is_whole_target else f" ({', '.join(f'{cell.workload} {cell.precision}' for cell in cells)})"
        lines.append(f"{target}{names}: {cause}")
    return lines


def remarks(run: Run) -> list[str]:
    return list(dict.fromkeys(_remarks(run)))


def _remarks(run: Run) -> Iterator[str]:
    for name, target in run.record.targets.items():
        if target.device["emulated"]:
            yield f"{name} is emulated: its times say nothing about a real board."
        if target.device["core"] is None:
            yield f"{name} cannot pin a process to a core, so its times may mix kinds of core."
    for cell in run.record.cells:
        decode = ", scaled decoding" if cell.decode == "scaled" and cell.inputs == "image" else ""
        untrained = " Its weights are untrained: good for latency only." if cell.untrained else ""
        what = f"{cell.input_count} {_INPUT_NOUNS[cell.inputs]}{decode}"
        yield f"{cell.workload}: {cell.pipeline} pipeline on {what}.{untrained} {cell.about}".strip()
    undelegated: dict[tuple[str, str], list[str]] = {}
    for cell in run.record.cells:
        if cell.processes and (remark := _xnnpack_remark(cell, run.record.targets[cell.target])):
            undelegated.setdefault((cell.target, remark), []).append(f"{cell.workload} {cell.precision}")
        samples = run.samples_of(cell)
        if run.status(cell) == "ok" and (reasons := set(samples.spoiled) - {"", HEATING}):
            count = sum(reason in reasons for reason in samples.spoiled)
            yield f"{cell.key}: {count} spoiled samples ({', '.join(sorted(reasons))}) are stored but not counted."
    for (name, remark), cells in undelegated.items():
        yield f"{name} ({', '.join(cells)}): {remark}"


def _xnnpack_remark(cell: CellRecord, target: TargetRecord) -> str | None:
    process = cell.processes[-1]
    # Nearly every graph leaves it a softmax or a reshape, which cost next to nothing.
    left = [name for name in process.undelegated if any(word in name for word in _HEAVY_OPERATORS)]
    if process.xnnpack == "partial" and left:
        return f"XNNPACK left {', '.join(left)} to the slower built-in kernels."
    if process.xnnpack != "no":
        return None
    if not (cell.execution or {}).get("xnnpack", True):
        why = "`xnnpack` is off."
    elif target.device["android"]:
        why = "Termux's builds before 2.20 skip int8: run `pkg upgrade` there. Later ones may skip open batch axes."
    elif not target.runtime["has_xnnpack"]:
        why = "This build of the runtime has none; on a Pi, the 64-bit OS has."
    elif target.runtime["package"] == "tflite-runtime":
        why = "Older runtimes skip quantized models and open batch axes: try ai-edge-litert, or a fixed batch."
    else:
        why = "It supports none of these operators, types or shapes."
    return f"XNNPACK did not take the graph, which can cost up to five times the latency. {why}"
