"""Which variant to ship: rows of bare files, references, and the table of accuracy beside cost."""

import numpy as np
import pytest

from harness.analysis.choice import Choice, Timing, beaten_by
from harness.store.record import CellKey
from tests.support import models, yolo

SCALING = ("--mean", 0, "--std", 255)


def choice(name, score=0.8, ms=10.0, mb=50.0, size_mb=3.0, doubt=0.002, spread=0.002):
    shared, own = (np.random.default_rng(seed).normal(size=200) for seed in (0, ord(name)))
    timing = ms and Timing(ms, 1, [ms * (1 + spread * step) for step in (-1, 0, 1)], mb)
    return Choice(CellKey("t", "w", name), score, (score + 0.05 * shared + doubt * own).tolist(), size_mb, timing)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("other", "beaten"),
    [
        ({}, ""),
        ({"score": 0.801, "ms": 9.99, "mb": 49.5, "size_mb": 2.99}, ""),
        ({"ms": 8}, "a"),
        ({"ms": 8, "score": 0.798}, "a"),
        ({"ms": 8, "score": 0.792}, ""),
        ({"ms": 8, "score": 0.7, "doubt": 0.2}, ""),
        ({"ms": 8, "mb": 80}, ""),
        ({"ms": 9, "spread": 0.3}, ""),
        ({"score": 0.78}, "b"),
        ({"size_mb": 12}, "b"),
        ({"score": 0.1, "ms": None}, ""),
    ],
)
def test_only_a_clear_lead_with_no_loss_beats(other, beaten):
    assert "".join(key.precision for key in beaten_by([choice("a"), choice("b", **other)])) == beaten


def test_any_variant_can_be_the_reference(colours):
    models.colour_classifier(colours.root / "a.tflite")
    models.colour_classifier(colours.root / "b.tflite", np.eye(3)[[0, 2, 1]] * 4)
    options = ["--images", "models/images", *SCALING]

    def agreements(*arguments):
        colours("evaluate", *arguments, *options)
        return [(row["precision"], row["reference"], row["agreement"]) for row in colours.rows("accuracy.csv")]

    assert agreements("a.tflite", "b.tflite", "--reference", "b.tflite") == [
        ("fp32", "b fp32", "0.333333"),
        ("fp32", "", ""),
    ]
    assert agreements("a.tflite", "--reference", "INT8") == [("int8", "", ""), ("fp32", "int8", "1")]
    assert "is no precision or file" in colours("evaluate", "a.tflite", *options, "--reference", "c", expect=2).err
    colours("run", "a.tflite", "--precisions", "fp32,int8", "--reference", "int8", "--runs", 2, *options)
    assert [row["reference"] for row in colours.rows("summary.csv")] == ["int8", ""]


def test_workloads_scored_on_the_same_labels_share_a_table(ws):
    data = yolo.data_set(ws.root / "data")
    files = [yolo.export(ws.root / "good.tflite"), yolo.export(ws.root / "blind.tflite", bias=-40)]

    def table():
        (found,) = (each for each in ws("report", "--json").json["tables"] if each["title"].startswith("Which"))
        return {row[0]: dict(zip(found["header"], row, strict=True)) for row in found["rows"]}

    ws("evaluate", files[0], "--labels", data)
    ws("evaluate", yolo.export(ws.root / "fewer.tflite", bias=-11), "--labels", data, "--max-inputs", 3)
    ws("run", *files, "--images", data.parent / "images", "--runs", 6)
    (mean_ms, fps), _ = ((float(row["mean_ms"]), float(row["fps"])) for row in ws.rows("summary.csv"))
    ws("evaluate", files[1], "--labels", data)
    rows = table()
    assert [(name, row["mAP 50-95"]) for name, row in rows.items()] == [("good", "100.0"), ("blind", "0.0")]
    assert float(rows["good"]["FPS"]) == pytest.approx(fps, abs=0.1) and fps == pytest.approx(1000 / mean_ms, rel=1e-3)
    assert rows["good"]["beaten by"] == "*"
    ws("evaluate", yolo.export(files[1], bias=-13), "--labels", data)
    assert [table()["blind"][name] for name in ("mAP 50-95", "FPS", "beaten by")] == ["100.0", "", "not timed"]
