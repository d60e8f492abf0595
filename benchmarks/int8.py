"""The answers that a derived int8 changes, beside those that LiteRT's quantizer changes when it is used as it comes."""

import os
from collections import Counter

from litert_quantizer import quantizer, recipe

from benchmarks.rig import seconds
from harness.datasets.labels import POLARITY_CLASSES, read_labels
from harness.observer import Observer
from harness.plan.prepare import prepare_variants
from harness.plan.quantized import calibration_inputs, calibration_samples, quantizing
from harness.tflite.editing import Editable
from harness.tflite.metadata import appended_files, with_appended
from harness.tflite.quantize import modernized
from harness.workspace.folder import Workspace
from harness.workspace.selection import read_selection, select_workloads


def beside_the_stock_quantizer(rig):
    if not (rig.float_models and rig.calibration):
        yield ("needs --float-model and --calibration",)
        return
    judged = os.path.commonpath([item.path for item in read_labels(rig.labels, classes=POLARITY_CLASSES).items])
    for path, mean, std in rig.float_models:
        scaling, ours, stock = ("--mean", mean, "--std", std), rig.ws.root / "ours.tflite", rig.ws.root / "stock.tflite"
        arguments = ("quantize", path, "--images", rig.calibration, "--precisions", "int8", *scaling)
        ours_s = seconds(lambda arguments=arguments: rig.ws(*arguments))
        next(rig.ws.root.glob("quantized/*.tflite")).replace(ours)
        stock.write_bytes(_stock(rig, path, mean, std))
        scaling += _as_classifier(rig, path)
        found = rig.ws("evaluate", path, ours, stock, "--images", judged, "--reference", path, *scaling, "--json").json
        changed = {row["workload"]: 1 - row["agreement"] for row in found["accuracy"] if "agreement" in row}
        operators = [
            Counter(map(each.kind, each.operators))
            for each in (Editable(ours.read_bytes()), Editable(stock.read_bytes()))
        ]
        yield (
            *(
                path.stem,
                f"{changed['ours']:.1%}",
                f"{changed['stock']:.1%}",
                f"{changed['ours'] / changed['stock']:.2f}",
            ),
            f"operators: {dict(operators[0] - operators[1])} more, {dict(operators[1] - operators[0])} fewer",
            f"{ours.stat().st_size / stock.stat().st_size:.3f} of its size",
            f"made in {ours_s:.0f} s",
        )


def _as_classifier(rig, path):
    """Naming the classes makes the top one the answer, where a network ends in logits."""
    model = Editable(path.read_bytes())
    _, *lengths = model.shape(model.outputs[0])
    if len(lengths) > 1:
        return ()
    return "--classes", rig.ws.write("classes.txt", "".join(f"class{number}\n" for number in range(*lengths)))


def _stock(rig, path, mean, std):
    """On the same calibration samples."""
    selection = read_selection({"files": path, "images": rig.calibration, "mean": mean, "std": std})
    (fp32,) = prepare_variants(*select_workloads(Workspace(rig.ws.root), selection), Observer(), limit=1)
    (model,) = fp32.models.values()
    ((_, samples),) = calibration_samples(fp32, calibration_inputs(fp32), frozenset()).values()
    content = modernized(path.read_bytes())
    (signature,) = Editable(content).model.signatureDefs
    named = [{signature.inputs[0].name.decode(): values} for (values,) in samples]
    with quantizing(model, "int8"):
        tool = quantizer.Quantizer(bytearray(content), recipe.static_wi8_ai8())
        ranges = tool.calibrate({signature.signatureKey.decode(): named})
        product = tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False).quantized_model
    return with_appended(Editable(product).content(), appended_files(model.graph))
