"""`harness evaluate`, `predict` and `quantize`."""

import json

import numpy as np
import pytest
from ai_edge_litert.tools import flatbuffer_utils
from PIL import Image

from harness.agent.inference.images import open_image
from recipes.graph import GraphBuilder
from recipes.networks import doubler, equal_layers, mobilenet_v1
from tests.support import models

UNIT_SCALING = {"mean": 0, "std": 255}
DERIVED = ["fp16", "int8", "int8-dynamic", "int8-weights"]


def test_accuracy_for_three_classes_with_one_wrong_label(colours, sshd):
    names = ["red", "green", "blue", "red", "green", "red"]
    colours.write(
        "models/labels.csv", "image,label\n" + "".join(f"00{at}.png,{name}\n" for at, name in enumerate(names))
    )
    settings = {"images": "images", "labels": "labels.csv", "quantize": ["int8"], "input": UNIT_SCALING}
    colours.workload("colours", "colours.tflite", **settings)
    colours.target("board", **sshd.settings())
    assert "which of the model's outputs is which class" in colours("evaluate", expect=2).err
    assert "has 3 outputs" in colours("evaluate", "--classes", "red,green,blue,grey", expect=2).err
    assert "6 of the 6 evaluated inputs were also used" in colours("evaluate", "--classes", "red,green,blue").err

    fp32, int8 = colours.rows("accuracy.csv")
    assert list(fp32)[:9] == [
        "target",
        "workload",
        "precision",
        "method",
        "n",
        "accuracy",
        "class_precision",
        "recall",
        "f1",
    ]
    assert [float(fp32[key]) for key in ("n", "accuracy", "class_precision", "recall")] == pytest.approx(
        [6, 5 / 6, 5 / 6, 8 / 9], abs=1e-6
    )
    assert (fp32["method"], fp32["agreement"], int8["agreement"]) == ("image", "", "1")
    assert [(row["label"], row["prediction"]) for row in colours.rows("predictions.csv")][4:6] == [
        ("green", "green"),
        ("red", "blue"),
    ]


def test_a_subset_of_alternating_labels_holds_both_classes(ws):
    ws("init")
    ws("evaluate", "--precisions", "fp32", "--max-inputs", 30)
    labels = [row["label"] for row in ws.rows("predictions.csv")]
    assert len(labels) == 30 and 10 <= labels.count("positive") <= 20


def test_labels_alone_name_the_images_to_time(colours):
    colours.write("models/labels.csv", "image,label\nimages/001.png,green\nimages/002.png,blue\n")
    colours.workload("colours", "colours.tflite", labels="labels.csv")
    colours("run", "--runs", 2)
    assert {row["input"] for row in colours.rows("samples.csv")} == {"images/001.png", "images/002.png"}


@pytest.mark.parametrize(("ending", "score"), [("averaged", 0.9309), ("halved", 0.7218)])
def test_probabilities_are_told_from_logits_however_the_graph_ends(colours, ending, score):
    graph = GraphBuilder()
    logits = graph.dense(graph.average(graph.input([1, 8, 8, 3])), np.eye(3) * 4, np.zeros(3))
    if ending == "averaged":
        output = graph.average(graph.softmax(logits), axes=(0,))
    else:
        output = graph.apply("DIV", [logits, graph.constant([2])], [1, 3])
    graph.save(colours.root / "models/colours.tflite", [output])
    colours("predict")
    assert colours.answers("colours")[0]["score"] == pytest.approx(score, abs=1e-3)


def test_answers_need_a_scaling_but_latency_does_not(colours):
    colours.workload("colours", "colours.tflite", images="images", quantize=["int8"])
    for command in ("evaluate", "predict"):
        assert "--mean and --std" in colours(command, expect=2).err
    assert "calibrated on an assumed scaling" in colours("run", "--runs", 1).err
    assert [row["latency_only"] for row in colours.rows("summary.csv")] == ["True", "True"]


@pytest.mark.quick
def test_a_detector_is_scored_on_coco_boxes(ws):
    models.plain_image(ws.root / "models/images/a.png", models.RED, (200, 100))
    boxes = [([0, 0, 100, 100], 1), ([150, 0, 50, 30], 2)]  # the second overlaps its detection by 0.6
    annotations = [{"image_id": 7, "bbox": box, "category_id": category} for box, category in boxes]
    ws.write("models/boxes.json", json.dumps({"images": [{"id": 7, "file_name": "a.png"}], "annotations": annotations}))
    ws.workload("ssd", models.ssd_detector(ws.root / "models/d.tflite").name, labels="boxes.json", input=UNIT_SCALING)
    ws("evaluate")
    (row,) = ws.rows("accuracy.csv")
    assert [row[key] for key in ("method", "boxes", "class_precision", "map_75", "map_50")] == [
        "detect",
        "2",
        "0.5",
        "0.5",
        "1",
    ]


@pytest.mark.quick
def test_the_demo_is_scored_by_every_method_and_drawn(ws):
    ws("init")
    ws("evaluate", "--precisions", "int8")
    rows = ws.rows("accuracy.csv")
    assert [(row["precision"], row["method"]) for row in rows] == [
        (precision, method) for precision in ("fp32", "int8") for method in ("fused", "image", "regression")
    ]
    predictions = [row for row in ws.rows("predictions.csv") if row["precision"] == "fp32"]
    assert float(rows[0]["accuracy"]) == pytest.approx(
        np.mean([row["label"] == row["prediction"] for row in predictions]), abs=1e-6
    )
    assert min(float(row["accuracy"]) for row in rows) > 0.8
    patches = sum(box["cluster"] is not None for answer in ws.answers("demo") for box in answer["boxes"])
    assert sum(int(row["patches"]) for row in ws.rows("clusters.csv") if row["precision"] == "fp32") == patches > 0
    assert [row["comparisons"] for row in ws.rows("ranking.csv")] == ["12", "12"]

    ws("predict", "--precisions", "int8", "--max-inputs", 7, "--out", "out")
    for row in ws.rows("predictions.csv", "out"):
        red, green, _ = Image.open(ws.root / "out/pictures/local/demo/int8" / row["input"]).getpixel((3, 100))
        assert (green > red) == (row["prediction"] == "positive")


def test_the_polarity_pipeline_runs_over_ssh_with_a_public_detector(ws, sshd, shared_data):
    photos = sorted(path for path in (shared_data / "photos").glob("*.jpg"))
    networks = {"detector": shared_data / "tflite/coco_ssd_mobilenet_v1_uint8.tflite"}
    for role, side in (("image", 96), ("patch", 64)):
        pixels = np.stack([np.asarray(open_image(path).resize((side, side))) for path in photos]) / 127.5 - 1
        networks[role] = mobilenet_v1(ws.root / f"{role}.tflite", pixels, 0.25, 2)
    ws.target("board", **sshd.settings())
    ws.workload(
        "p",
        precisions={"mixed": networks},
        pipeline="polarity",
        images=shared_data / "photos",
        input={"mean": 127.5, "std": 127.5},
    )
    ws("run", "--runs", 30)
    assert 0 < max(int(row["patches"]) for row in ws.rows("samples.csv")) <= 10
    ws("predict", "--out", "out")
    assert len(list(ws.root.glob("out/pictures/board/p/mixed/*"))) == 39


def test_a_derived_polarity_pipeline_calibrates_its_patch_classifier_on_crops(ws):
    folder = ws.root / "models"
    ws("init")
    scaling = {"mean": 127.5, "std": 127.5}
    networks = {role: f"demo/{role}_fp32.tflite" for role in ("detector", "image", "patch")}
    detect = {"anchors": "demo/anchors.npy", "scores": "sigmoid"}
    ws.workload(
        "demo", precisions={"fp32": networks}, pipeline="polarity", images="demo/images", input=scaling, detect=detect
    )
    assert ws("quantize", "--precisions", "int8", "--json").json[0]["agreement"] > 0.9
    ws.workload(
        "demo",
        precisions={"fp32": networks},
        pipeline="polarity",
        images="demo/images",
        input=scaling,
        detect=detect | {"min_score": 1},
    )
    assert "no calibration input reached `patch`" in ws("quantize", "--precisions", "int8", expect=2).err
    assert sorted(path.name for path in folder.parent.glob("quantized/*")) == [
        f"demo_{role}_int8.tflite" for role in networks
    ]


def test_an_old_file_with_no_signature_becomes_every_precision_once(ws):
    path = equal_layers(ws.root / "old.tflite", 4)
    model = flatbuffer_utils.read_model(str(path))
    for code in model.operatorCodes:
        code.builtinCode = 0  # as converters wrote it before 2020
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    outcome = ws("quantize", "old.tflite", "--json")
    assert "calibrated on generated inputs" in outcome.err
    for product, precision in zip(outcome.json, DERIVED, strict=True):
        assert ws("inspect", product["files"][0], "--json").json["precision"] == precision
        assert product["size_ratio"] == pytest.approx(0.5 if precision == "fp16" else 0.27, abs=0.03)
    assert "quantizing" not in ws("run", "old.tflite", "--precisions", ",".join(DERIVED), "--runs", 1).err
    equal_layers(path, 5)
    assert "--force" in ws("quantize", "old.tflite", "--precisions", "fp16", expect=2).err


def test_a_file_that_comes_back_unquantized_is_a_failure(ws):
    assert "came back as fp32" in ws("run", doubler(ws.root / "m.tflite"), "--precisions", "fp32,fp16", expect=2).err


@pytest.mark.parametrize(
    ("name", "mean", "std"),
    [("mlperf_vww_96_float", 0, 255), ("mobilenet_v1_0.25_224_float", 127.5, 127.5), ("deeplabv3_float", 127.5, 127.5)],
)
def test_public_models_go_from_one_file_to_five_precisions(ws, shared_data, name, mean, std):
    for path in list((shared_data / "photos").glob("*.jpg")):
        ws.write(f"photos/{path.name}", path.read_bytes())
    arguments = [shared_data / f"tflite/{name}.tflite", "--images", "photos", "--mean", mean, "--std", std]
    ws("evaluate", *arguments, "--precisions", ",".join(DERIVED))
    fp32, *derived = ws.rows("accuracy.csv")
    ratios = [float(row["model_mb"]) / float(fp32["model_mb"]) for row in derived]
    assert 0.48 < ratios[0] < 0.54 and all(0.25 < ratio < 0.37 for ratio in ratios[1:])
    assert float(derived[0]["agreement"]) > 0.85 and all(float(row["agreement"]) > 0 for row in derived)
