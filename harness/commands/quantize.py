"""`harness quantize`: writes derived variants out as files, with what each one cost."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.agent.job import SINGLE_ROLE
from harness.analysis.agreement import agreement
from harness.errors import UsageError
from harness.files import StoredFile, write_atomically
from harness.observer import Observer
from harness.plan.local_run import rehearse
from harness.plan.prepare import prepare_variants
from harness.plan.quantized import calibration_inputs
from harness.plan.variants import Variant
from harness.workspace.folder import Workspace
from harness.workspace.selection import Selection, select_workloads
from harness.workspace.workload import DERIVABLE


class Product(NamedTuple):
    workload: str
    precision: str
    files: list[Path]
    size_bytes: int
    size_ratio: float
    agreement: float | None


def write_quantized(
    workspace: Workspace, selection: Selection, out: Path, observer: Observer, *, force: bool
) -> list[Product]:
    workloads = select_workloads(workspace, selection)
    products = []
    for workload in workloads:
        wanted = [each for each in workload.selected or workload.quantize or DERIVABLE if each in DERIVABLE]
        if "fp32" not in workload.variants or not wanted:
            observer.note(f"{workload.name} is left out: quantizing goes from fp32 to {', '.join(DERIVABLE)}.")
            continue
        source = replace(workload, variants={"fp32": workload.variants["fp32"]}, selected=("fp32", *wanted))
        fp32, *derived = prepare_variants(source, observer, limit=1)
        inputs = calibration_inputs(fp32)
        # Answers on an assumed scaling mean nothing.
        expected = (
            None if fp32.with_inputs(inputs).assumes_scaling or not inputs.files else rehearse(fp32.with_inputs(inputs))
        )
        for variant in derived:
            share = agreement(rehearse(variant.with_inputs(inputs)), expected).share.value if expected else None
            files = _write(variant, out, force)
            ratio = variant.size_bytes / fp32.size_bytes
            products.append(Product(workload.name, variant.precision, files, variant.size_bytes, ratio, share))
    if not products:
        raise UsageError(
            "There is no fp32 model to quantize. Name one, or see what a file holds with `harness inspect`."
        )
    return products


def _write(variant: Variant, out: Path, force: bool) -> list[Path]:
    out.mkdir(parents=True, exist_ok=True)
    paths = []
    for role, model in variant.models.items():
        parts = [
            variant.workload.name.replace("/", "_"),
            *([] if role == SINGLE_ROLE else [role]),
            variant.precision,
        ]
        path = out / ("_".join(parts) + ".tflite")
        if path.exists() and not force and StoredFile.of(path).sha256 != model.file.sha256:
            raise UsageError(f"{path} exists, with other content. Pass --force to replace it, or name another --out.")
        write_atomically(path, model.file.path.read_bytes())
        paths.append(path)
    return paths
