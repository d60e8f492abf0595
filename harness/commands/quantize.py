"""`quantize`: writes derived variants out as files, with what each one cost."""

from pathlib import Path
from typing import Any, NamedTuple

from harness.agent.job import SINGLE_ROLE
from harness.analysis.agreement import agreement
from harness.errors import UsageError
from harness.files import Folder, StoredFile, write_atomically
from harness.observer import Observer
from harness.plan.local_run import run_locally
from harness.plan.prepare import prepare_variants
from harness.plan.quantized import calibration_inputs
from harness.plan.variants import Variant
from harness.workspace.bare_files import QUANTIZED_FOLDER
from harness.workspace.folder import Workspace
from harness.workspace.reading import read_flag
from harness.workspace.selection import read_selection, select_workloads
from harness.workspace.workload import DERIVABLE


class Product(NamedTuple):
    workload: str
    precision: str
    files: list[Path]
    size_bytes: int
    size_ratio: float
    agreement: float | None


def quantize(
    workspace: Workspace, observer: Observer, *, out: Folder | None = None, force: object = False, **options: Any
) -> list[Product]:
    selection, products = read_selection(options), []
    for workload in select_workloads(workspace, selection):
        asked = workload.selected if selection.precisions else workload.quantize or DERIVABLE
        wanted = [each for each in asked if each in DERIVABLE]
        if "fp32" not in workload.precisions or not wanted:
            observer.note(f"{workload.name} is left out: quantizing goes from fp32 to {', '.join(DERIVABLE)}.")
            continue
        source = workload.changed(precisions={"fp32": workload.precisions["fp32"]}, selected=("fp32", *wanted))
        fp32, *derived = prepare_variants(source, observer, limit=1)
        inputs = calibration_inputs(fp32)
        # Answers on an assumed scaling mean nothing.
        expected = (
            None
            if fp32.with_inputs(inputs).assumes_scaling or not inputs.files
            else run_locally(fp32.with_inputs(inputs))
        )
        for variant in derived:
            share = agreement(run_locally(variant.with_inputs(inputs)), expected).share.value if expected else None
            files = _write(variant, Path(out or QUANTIZED_FOLDER), read_flag(force, "force"))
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
        parts = [variant.workload.name.replace("/", "_"), *[role] * (role != SINGLE_ROLE), variant.precision]
        path = out / ("_".join(parts) + ".tflite")
        if path.exists() and not force and StoredFile.of(path).sha256 != model.file.sha256:
            raise UsageError(f"{path} exists, with other content. Pass --force to replace it, or name another --out.")
        write_atomically(path, model.file.path.read_bytes())
        paths.append(path)
    return paths
