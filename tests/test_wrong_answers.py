"""Models and inputs that must not get a good mark in silence."""

import numpy as np
import pytest
from PIL import Image

from recipes.graph import GraphBuilder
from tests.support import models, yolo

FLOOR = ("--min-agreement", "95%", "--threshold", "900%")


@pytest.mark.parametrize(("shape", "outputs"), [([1, 6], 4), ([1, 8, 8, 3], 4), ([1, 8, 8, 3], 1)])
def test_a_regressor_is_compared_by_its_values(ws, shape, outputs):
    models.colour_images(ws.root / "images")
    for name, factor in (("old", 1), ("near", 1.01), ("scaled", 100)):
        models.regressor(ws.root / f"{name}.tflite", shape, factor, outputs)
    options = ["--against", "old.tflite", "--images", "images", "--mean", 0, "--std", 255, *FLOOR, "--json"]
    for name, share, exit_code in (("near", 1, 0), ("scaled", 0, 1)):
        (cell,) = ws("gate", f"{name}.tflite", *options, expect=exit_code).json["cells"]
        assert cell["checks"][0]["value"] == share


def test_logits_that_are_said_to_be_class_scores_are_compared_by_class(colours):
    ws, scaling = colours, {"mean": 0, "std": 255}
    models.colour_classifier(ws.root / "models/colours.tflite", softmax=False)
    models.colour_classifier(ws.root / "models/sharp.tflite", np.eye(3) * 400, softmax=False)
    files = {"fp32": "colours.tflite", "sharp": "sharp.tflite"}
    for pipeline, share in ((None, 0), ("classify", 1)):
        ws.workload("colours", precisions=files, images="images", input=scaling, pipeline=pipeline)
        outcome = ws("evaluate", "--json")
        assert outcome.json["accuracy"][1]["agreement"] == share
        assert ("compares their values" in outcome.err) == (pipeline is None)


def test_zeros_do_not_agree_with_a_sparse_output(ws):
    for name, factor in (("fp32", 1), ("zeros", 0)):
        graph = GraphBuilder()
        masked = graph.apply("MUL", [graph.input([1, 100]), graph.constant([[factor] + [0] * 99])], [1, 100])
        graph.save(ws.root / f"models/{name}.tflite", [masked])
    ws.workload("mask", precisions={name: f"{name}.tflite" for name in ("fp32", "zeros")})
    assert ws("evaluate", "--json").json["accuracy"][1]["agreement"] == 0


def test_a_model_that_gives_only_nan_is_not_ok(ws):
    models.regressor(ws.root / "m.tflite", [1, 6], np.nan)
    ws.workload("m", "../m.tflite", xnnpack=False)
    assert "gives only NaN" in ws("run", expect=3).err


@pytest.mark.parametrize("timed_on", [{}, {"images": "images", "input": {"mean": 0, "std": 255}}])
def test_calibration_arrays_set_the_range_of_int8(colours, timed_on):
    ws = colours
    (ws.root / "models/arrays").mkdir()
    np.save(ws.root / "models/arrays/a.npy", np.linspace(0, 51, 768, dtype="float32").reshape(1, 16, 16, 3))
    ws.workload("colours", "colours.tflite", calibration="arrays", **timed_on)
    assert "generated" not in ws("quantize", "--precisions", "int8").err
    assert ws("inspect", "quantized/colours_int8.tflite", "--json").json["inputs"][0]["scale"] == pytest.approx(0.2)


def test_calibration_images_for_a_model_that_takes_none_are_refused(colours):
    models.regressor(colours.root / "models/colours.tflite", [1, 600])
    colours.workload("colours", "colours.tflite", calibration="images")
    assert "holds no .npy" in colours("quantize", "--precisions", "int8", expect=2).err


@pytest.mark.parametrize("values", [[-1, 1], [0, 7.5], [0, np.nan]])
def test_a_float_image_whose_white_is_unknown_is_refused(colours, values):
    Image.fromarray(np.array([values], np.float32)).save(colours.root / "models/images/deep.tif")
    for command in ("run", "predict"):
        assert "deep.tif: its values run from" in colours(command, expect=2).err


def test_a_blind_detector_does_not_agree_on_footage_that_is_mostly_empty(ws):
    images = yolo.data_set(ws.root / "data").parent / "images"
    for number in range(20):
        models.plain_image(images / f"{number}.png", (90, 90, 90))
    good, blind = yolo.export(ws.root / "good.tflite"), yolo.export(ws.root / "blind.tflite", bias=-40)
    ws("evaluate", good, blind, "--images", images, "--reference", good)
    assert ws.rows("accuracy.csv")[1]["agreement"] == "0"
    ws("evaluate", blind, "--images", images, "--precisions", "int8")
    assert ws.rows("accuracy.csv")[1]["agreement"] == ""


def test_a_pose_export_that_lost_its_scores_does_not_agree(ws):
    images = yolo.data_set(ws.root / "data").parent / "images/val/wide.png"
    files = [
        yolo.export(ws.root / f"{name}.tflite", "pose", bias=bias) for name, bias in (("good", -12), ("blind", -40))
    ]
    ws("evaluate", *files, "--images", images, "--reference", "good")
    assert ws.rows("accuracy.csv")[1]["agreement"] == "0"


def test_a_class_of_no_score_is_not_in_the_top_five(ws):
    np.save(ws.root / "a.npy", np.eye(12, dtype="float32")[:1])
    ws.write("labels.txt", "a.npy 3\n")
    graph = GraphBuilder()
    graph.save(ws.root / "m.tflite", [graph.apply("ABS", [graph.input([1, 12])], [1, 12])])
    ws("evaluate", "m.tflite", "--labels", "labels.txt")
    assert ws.rows("accuracy.csv")[0]["top5"] == "0"


def test_arrays_that_a_quantized_input_clips_are_pointed_out(ws):
    np.save(ws.root / "a.npy", np.full((1, 4), 200.0))
    model = models.echo(ws.root / "m.tflite", [1, 4], "int8", (1 / 128, 0))
    assert "many values are clipped" in ws("predict", model, "--inputs", "a.npy").err
