"""Class names, from files as people have them and from the model's own metadata; and the scores by class."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.workspace.class_names import parse_class_names, read_class_names
from tests.support import models

NAMES = ("Red apple", "ski, runner", "no")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Red apple\nski, runner\nno"),
        ("a.txt", "\ufeffRed apple \r\nski, runner\r\n\r\nno\r\n\r\n"),
        ("a.txt", "0 Red apple\n1 ski, runner\n2 no\n"),
        ("a.txt", "My classes\n\n2:no\n0: Red apple\n1\tski, runner\n"),
        ("a.txt", "{0: 'Red apple',\n 1: \"ski, runner\",\n 2: 'no'}"),
        ("a.csv", 'id,name\n0,Red apple\n1,"ski, runner"\n2,no\n,\n'),
        ("a.csv", 'index,mid,display_name\n0,/m/1,Red apple\n1,/m/2,"ski, runner"\n2,/m/3,no\n'),
        ("a.csv", "name;id\nRed apple;0\nski, runner;1\nno;2\n"),
        ("a.json", json.dumps(NAMES, indent="\t")),
        ("a.json", json.dumps({name: index for index, name in enumerate(NAMES)})),
        ("a.yaml", "stride: 32\nnames:\n  0: Red apple\n  1: ski, runner\n  2: no\n"),
        (
            "a.pbtxt",
            "".join(
                f'item {{\n name: "/m/1"\n id: {at}\n display_name: "{name}"\n}}\n' for at, name in enumerate(NAMES)
            ),
        ),
    ],
)
def test_a_file_as_people_have_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_class_names(tmp_path / name) == NAMES


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cat, dog", ("cat", "dog")),
        ("1 euro\n2 euro", ("1 euro", "2 euro")),
        ("20 km/h\n30 mph", ("20 km/h", "30 mph")),
        ("0\n1", ("0", "1")),
        ("1. cat\n3. dog", ("background", "cat", "2", "dog")),
    ],
)
def test_numbers_that_are_and_are_not_indices(text, names):
    assert parse_class_names(text, "a.txt") == names


@pytest.mark.quick
@settings(max_examples=50)
@given(
    st.lists(st.from_regex(r"[a-zé][a-z0-9 ,'-]{0,8}[a-z]", fullmatch=True), min_size=2, unique=True),
    st.sampled_from(["{1}", "{0} {1}", "{0}: {1}", "{0},{1}", '{0};"{1}"']),
)
def test_any_names_survive_any_numbering(names, form):
    assert parse_class_names("\r\n".join(form.format(*each) for each in enumerate(names)), "a.txt") == tuple(names)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "message"), [("\n", "no class names"), ("0 a\n0 b", "twice"), ("0 a\n99999999 b", "limit")]
)
def test_a_faulty_file_is_explained(text, message):
    with pytest.raises(UsageError, match=message):
        parse_class_names(text, "a.txt")


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("r\ng\nb\n", 0, "b  "),
        ("background\nr\ng\nb\n", 0, "left out as a background class"),
        ("1 r\n2 g\n3 b\n", 0, "b  "),
        ("g\nb\n", 2, "If its first output is a background class"),
        ("Colours\nr\ng\nb\n", 2, "If `Colours` is a heading"),
        ("r,rose,g,lime,b", 2, "has 3 outputs for classes, but there are 5 names"),
    ],
)
def test_the_count_is_checked(colours, text, code, words):
    assert words in colours("predict", "--classes", colours.write("names.txt", text), expect=code).text
    assert [row["prediction"] for row in colours.rows("predictions.csv")] == ([] if code else list("rgbrgb"))


def test_a_missing_file_is_not_taken_for_a_class(colours):
    assert "Cannot read labels.txt" in colours("predict", "--classes", "labels.txt", expect=2).err


def test_top5_recall_and_confusion_with_folders_named_loosely(ws):
    # For a red image the order is 0, 1, 2...; green and blue ones are classes 6 and 7.
    weights = [[8 - at, 0, 0] for at in range(6)] + [[-9, 9, 0], [-9, 0, 9]]
    models.colour_classifier(ws.root / "models/m.tflite", np.array(weights) * 0.1)
    names = ["n01440764 tench, Tinca tinca", "b", "crane", "crane", "great white shark, man-eater", "f", "g", "h"]
    ws.write("models/names.txt", "\n".join(names))
    for folder in ("TENCH", "n01440764", "Great_White_Shark", "F"):
        models.plain_image(ws.root / f"models/set/{folder}/a.png", (255, 0, 0))
    ws.workload("m", "m.tflite", classes="names.txt", labels="set", input={"mean": 0, "std": 25.5})
    assert "What m fp32 on local answered" in ws("evaluate").out
    assert [ws.rows("accuracy.csv")[0][name] for name in ("accuracy", "top5")] == ["0.5", "0.75"]
    assert [(row["class"], row["n"], row["recall"]) for row in ws.rows("per_class.csv")] == [
        (names[0], "2", "1"),
        (names[4], "1", "0"),
        ("f", "1", "0"),
    ]
    assert [list(row.values())[3:] for row in ws.rows("confusion.csv")] == [
        [label, names[0], count] for label, count in ((names[0], "2"), (names[4], "1"), ("f", "1"))
    ]
    models.plain_image(ws.root / "models/set/crane/a.png", models.RED)
    assert "fits the classes 2 and 3" in ws("evaluate", expect=2).err


def test_names_and_scaling_come_from_tflite_metadata(colours):
    model = models.echo(colours.root / "echo.tflite", [1, 8, 8, 3], "int8", (0.02, -10))
    assert "--mean and --std" in colours("predict", model, "--images", "models/images", expect=2).err
    assert "spans -2.36 to 2.74" in colours("run", model, "--images", "models/images", "--runs", 1).err
    assert colours.rows("summary.csv")[0]["latency_only"] == "True"
    models.add_metadata(model, 100, 100)
    colours("predict", model, "--images", "models/images")
    echoed = colours.answers("echo", colours.record()["cells"][0]["precision"])[0]["outputs"][0]
    assert echoed["values"][:3] == pytest.approx([1.3, -0.8, -0.8], abs=0.011)
    models.add_metadata(colours.root / "models/colours.tflite", 0, 255, "???\nr\ng\nb\n")
    colours("predict", "models/colours.tflite", "--images", "models/images", "--precisions", "int8")
    assert [row["prediction"] for row in colours.rows("predictions.csv")] == list("rgbrgb")


def test_public_label_files_name_the_right_classes(ws, shared_data):
    image = shared_data / "coco128/images/train2017/000000000034.jpg"
    imagenet, coco = (("--classes", shared_data / f"label-maps/{name}_labels.txt") for name in ("imagenet", "coco"))
    for name, options in (
        ("mobilenet_v1_0.25_224_float", (*imagenet, "--mean", 127.5, "--std", 127.5)),
        ("tf2_mobilenet_v2_1.0_224_ptq", ()),
        ("coco_ssd_mobilenet_v1_uint8", ()),
        ("coco_ssd_mobilenet_v1_uint8", coco),
    ):
        ws("predict", shared_data / f"tflite/{name}.tflite", "--images", image, *options)
        assert ws.rows("predictions.csv")[0]["prediction"].startswith("zebra")
