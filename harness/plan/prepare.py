"""From a workload to its variants, quantizing those that are derived."""

from collections.abc import Callable

from harness.datasets.inputs import Inputs
from harness.observer import Observer
from harness.plan.variants import Variant, build_variant, check_named_inputs, find_inputs, load_models
from harness.tflite.model import Model
from harness.workspace.workload import Workload


def prepare_variants(
    workload: Workload,
    observer: Observer,
    *,
    limit: int | None = None,
    inputs: Inputs | None = None,
    find: Callable[[Workload, dict[str, Model], int | None], Inputs] = find_inputs,
    check: Callable[[Variant], None] = lambda variant: None,
) -> list[Variant]:
    """On `inputs`, or else on up to `limit` of the workload's own. `check` sees the user's files before quantizing."""
    wanted = workload.selected
    needed = dict.fromkeys(precision if precision in workload.precisions else "fp32" for precision in wanted)
    loaded = {precision: load_models(workload, precision) for precision in needed}
    if not loaded:
        return []
    check_named_inputs(workload, list(loaded.values()))
    inputs = inputs or find(workload, next(iter(loaded.values())), limit)
    variants = {precision: build_variant(workload, precision, models, inputs) for precision, models in loaded.items()}
    for variant in variants.values():
        check(variant)
    for precision in wanted:
        if precision not in variants:
            from harness.plan.quantized import derive_variant

            variants[precision] = derive_variant(variants["fp32"], precision, observer)
    chosen = [variants[precision] for precision in wanted]
    notes = [f"{workload.name}: {note}" for variant in chosen for note in variant.notes]
    assuming: dict[str, dict[str, None]] = {}
    for variant in chosen:
        for assumed in filter(None, (model.assumed_scaling for model in variant.image_models)):
            assuming.setdefault(assumed, {})[variant.precision] = None
    for assumed, precisions in assuming.items():
        cure = "That is good for latency only; give `mean` and `std` for answers."
        notes.append(f"{workload.name} ({', '.join(precisions)}): {assumed}. {cure}")
    for note in (*inputs.notes, *notes):
        observer.note(note)
    return chosen


def prepare_for_timing(workloads: list[Workload], observer: Observer, runs: int | None = None) -> list[Variant]:
    return [
        variant
        for each in workloads
        for variant in prepare_variants(each, observer, limit=min(each.max_inputs, runs or 10**9))
    ]
