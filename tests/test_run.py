"""`harness deploy` and `harness run`: the tables, and the files behind them."""

import re
import shutil
import statistics
import subprocess
from itertools import groupby

import numpy as np
import pytest
from PIL import Image

from harness import api
from recipes.graph import GraphBuilder
from recipes.networks import equal_layers
from tests.support import models
from tests.support.servers import Sshd


def assert_tables_follow_from_samples(ws):
    samples = ws.rows("samples.csv")
    for cell in ws.rows("summary.csv"):
        own = [
            row
            for row in samples
            if not row["spoiled"] and all(row[key] == cell[key] for key in ("target", "workload", "precision"))
        ]
        assert cell["status"] == "ok" and int(cell["n"]) == len(own)
        total_ms = [float(row["total_ms"]) for row in own]
        expected = {
            "mean_ms": statistics.mean(total_ms),
            "std_ms": statistics.stdev(total_ms),
            "median_ms": statistics.median(total_ms),
            "p90_ms": statistics.quantiles(total_ms, n=10, method="inclusive")[8],
            "invoke_median_ms": statistics.median(float(row["invoke_ms"]) for row in own),
        }
        assert {key: float(cell[key]) for key in expected} == pytest.approx(expected, abs=1e-6)
        for table, column in (("latency.csv", "total_ms"), ("invoke.csv", "invoke_ms")):
            (line,) = (
                row for row in ws.rows(table) if (row["workload"], row["device"]) == (cell["workload"], cell["target"])
            )
            mean, std = re.fullmatch(r"(\d+\.\d+) \((\d+\.\d+)\)", line[cell["precision"]]).groups()
            times_ms, decimals = [float(row[column]) for row in own], len(mean.split(".")[1])
            assert (mean, std) == tuple(
                f"{each(times_ms):.{decimals}f}" for each in (statistics.mean, statistics.stdev)
            )


def test_two_servers_give_a_table_that_follows_from_the_samples(colours, sshd, stoppable, tmp_path):
    colours.target("one", **sshd.settings())
    colours.target("two", **stoppable(Sshd(tmp_path / "second")).settings())
    colours("deploy", "--precisions", "fp32,fp16,int8")
    outcome = colours("run", "--precisions", "fp32,fp16,int8", "--processes", 3)

    table = colours.rows("latency.csv")
    assert list(table[0]) == ["workload", "device", "fp32", "fp16", "int8", "hardware", "runtime"]
    assert [row["device"] for row in table] == ["one", "two"]
    assert all(row["int8"] in outcome.out for row in table)
    assert "real inputs" in outcome.out and "copying" not in outcome.err
    assert_tables_follow_from_samples(colours)
    samples = [row for row in colours.rows("samples.csv") if row["target"] == "one" and not row["spoiled"]]
    turns = [list(rows) for _, rows in groupby(samples, lambda row: (row["precision"], row["process"]))]
    assert " ".join(turn[0]["precision"] for turn in turns) == "fp32 fp16 int8 fp16 int8 fp32 int8 fp32 fp16"
    assert all([row["input"] for row in turn] == [f"00{number}.png" for number in range(6)] * 5 for turn in turns)
    for row in samples:
        stages = ("decode_ms", "preprocess_ms", "invoke_ms", "postprocess_ms")
        assert sum(float(row[stage]) for stage in stages) == pytest.approx(float(row["total_ms"]), abs=1e-5)
    assert {row["xnnpack"] for row in colours.rows("summary.csv")} <= {"yes", "partial"}
    assert {(row["precision"], row["process"]) for row in colours.rows("memory_series.csv")} == {
        (row["precision"], row["process"]) for row in samples
    }


def test_public_models_on_two_servers(ws, sshd, stoppable, tmp_path, shared_data):
    ws.target("one", **sshd.settings())
    ws.target("two", **stoppable(Sshd(tmp_path / "second")).settings())
    files = {
        precision: shared_data / f"tflite/mlperf_vww_96_{name}.tflite"
        for precision, name in (("fp32", "float"), ("int8", "int8"))
    }
    ws.workload("vww", precisions=files, images=shared_data / "photos")
    ws("deploy")
    ws("run")
    assert [(row["device"], bool(row["fp32"]), bool(row["int8"])) for row in ws.rows("latency.csv")] == [
        ("one", True, True),
        ("two", True, True),
    ]
    assert_tables_follow_from_samples(ws)


def test_public_models_run_with_no_configuration_or_are_refused(ws, shared_data):
    refused = {"edgetpu": "Edge TPU", "flex": "Flex", "person_detect": "invalid quantization"}
    files = sorted((shared_data / "tflite").glob("*.tflite"))
    for word, cause in refused.items():
        (file,) = (each for each in files if word in each.name)
        files.remove(file)
        assert cause in ws("run", file, expect=2).err
    for extra in ([], ["--images", shared_data / "photos"]):
        ws("run", *files, "--runs", 2, "--processes", 1, *extra)
        assert [row["status"] for row in ws.rows("summary.csv")] == ["ok"] * 20
    pipelines = {row["workload"]: row["pipeline"] for row in ws.rows("summary.csv")}
    assert [pipelines[name] for name in ("coco_ssd_mobilenet_v1_uint8", "deeplabv3_float", "mlperf_vww_96")] == [
        "detect",
        "tensor",
        "classify",
    ]


def test_a_second_deploy_copies_nothing_and_a_damaged_file_is_copied_again(colours, sshd):
    colours.target("board", **sshd.settings())
    first = colours("deploy", "--json").json["board"]
    assert (first["copied_files"], first["copied_agent"], first["proved"]) == (7, True, ["colours fp32"])
    store = sshd.folder / "work/harness-store"
    inodes = {path: path.stat().st_ino for path in store.glob("files/*")}
    assert "Copied nothing" in colours("deploy").out
    assert {path: path.stat().st_ino for path in store.glob("files/*")} == inodes

    (model,) = store.glob("files/*.tflite")
    model.write_bytes(bytes(model.stat().st_size))
    next(store.glob("agents/*/harness/agent/worker/bench.py")).write_text("")
    again = colours("deploy", "--json").json["board"]
    assert (again["copied_files"], again["copied_agent"], again["errors"]) == (1, True, [])


@pytest.mark.parametrize(("runs", "shares"), [(1, [1]), (2, [1, 1]), (7, [3, 2, 2])])
def test_runs_is_exact_and_evenly_split(tiny, runs, shares):
    assert "generated inputs" in tiny("run", "--runs", runs).out
    assert [
        len(list(rows)) for _, rows in groupby(row["process"] for row in tiny.rows("samples.csv") if not row["spoiled"])
    ] == shares
    (cell,) = tiny.rows("summary.csv")
    assert (cell["std_ms"] == "") == ("(" not in tiny.rows("latency.csv")[0]["fp32"]) == (runs == 1)


def test_the_worker_has_one_thread_and_was_pinned_before_numpy_loaded(tiny):
    tiny.target("local", core=0)
    hook = tiny.write(
        "hook/sitecustomize.py",
        "import os, sys\n"
        "def watch(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'numpy':\n"
        "        sys.__dict__.setdefault('cores_at_import', sorted(os.sched_getaffinity(0)))\n"
        "sys.addaudithook(watch)\n",
    )
    tiny.write(
        "models/look.py",
        "import os, sys\nfrom harness.agent.pipelines import Pipeline\n"
        "class Look(Pipeline):\n"
        "    def run(self, source):\n"
        "        self.network.invoke()\n"
        "        return {'cores': sys.cores_at_import, 'threads': len(os.listdir('/proc/self/task'))}\n",
    )
    tiny.workload("tiny", "tiny.tflite", pipeline="look.py")
    tiny("predict", "--max-inputs", 1, "--out", "seen", env={"PYTHONPATH": str(hook.parent)})
    assert tiny.answers("tiny", folder="seen") == [{"cores": [0], "threads": 1, "input": "generated-0"}]


def test_model_memory_counts_the_model_and_not_the_decoding(colours):
    graph = GraphBuilder()
    graph.save(
        colours.root / "models/heavy.tflite",
        [graph.dense(graph.input([1, 2500]), np.ones((4000, 2500)), np.zeros(4000))],
    )
    colours.workload("heavy", "heavy.tflite")
    models.plain_image(colours.root / "big/photo.jpg", models.RED, (4000, 3000))
    outcome = colours("run", "--runs", 2, "--processes", 1, "--images", "big")
    light, heavy = (
        {key: float(row[key]) for key in ("peak_rss_mb", "model_rss_mb")} for row in colours.rows("summary.csv")
    )
    assert 40 <= heavy["model_rss_mb"] <= 100  # 40 MB of weights, mapped and repacked
    assert light["model_rss_mb"] < 15 and light["peak_rss_mb"] > 60
    assert "--decode scaled" in outcome.err


def test_the_user_is_told_when_xnnpack_did_not_take_the_graph(ws):
    ws.workload("plain", equal_layers(ws.root / "models/m.tflite", 2).name, xnnpack=False)
    assert "XNNPACK did not take the graph" in ws("run", "--runs", 1).out
    assert ws.rows("summary.csv")[0]["xnnpack"] == "no"


def test_one_failed_cell_costs_the_others_nothing(tiny):
    tiny.workload("odd", models.custom_operator(tiny.root / "models/odd.tflite", "MyOp").name)
    assert "custom op" in tiny("run", "--runs", 3, expect=3).err
    odd, fine = tiny.rows("summary.csv")
    assert (odd["status"], odd["n"], odd["mean_ms"], odd["peak_rss_mb"]) == ("failed", "0", "", "")
    assert (fine["status"], fine["n"]) == ("ok", "3")
    assert tiny.rows("latency.csv")[0]["fp32"] == "[failed]"
    assert "custom op" in tiny("deploy", expect=3).err


def test_files_that_differ_by_precision_share_a_row(colours):
    colours("quantize", "--precisions", "int8", "--out", ".")
    shutil.copy(colours.root / "models/colours.tflite", colours.root / "colours_float.tflite")
    colours("run", "colours_float.tflite", "colours_int8.tflite", "--runs", 2)
    (row,) = colours.rows("latency.csv")
    assert row["workload"] == "colours" and row["fp32"] and row["int8"]


def test_names_stay_text_in_shells_and_spreadsheets(colours, sshd):
    name = "=1+1; $(touch pwned) 'é\""
    colours.target(name, **sshd.settings(workdir=sshd.folder / "a b/$(touch pwned)'`touch pwned`"))
    Image.new("RGB", (20, 20)).save(colours.root / "models/images/-@ $(touch pwned),é.PNG", "PNG")
    colours("run", "--runs", 7, "--processes", 1)
    assert colours.rows("latency.csv")[0]["device"] == "'" + name
    assert "'-@ $(touch pwned),é.PNG" in [row["input"] for row in colours.rows("samples.csv")]
    results = api.load(workspace=colours.root)
    assert set(results.samples["target"]) == set(results.summary["target"]) == {name}
    assert not list(colours.root.parent.rglob("pwned"))


def test_a_run_records_its_commit_and_files_and_is_never_overwritten(tiny):
    tiny.commit()
    tiny("run", "--runs", 1, "--out", "kept")
    record = tiny.record("kept")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=tiny.root, text=True).strip()
    sha256 = subprocess.check_output(["sha256sum", "models/tiny.tflite"], cwd=tiny.root, text=True).split()[0]
    assert record["git"] == {"commit": commit, "dirty": False}
    assert record["cells"][0]["models"]["model"]["sha256"] == sha256
    assert "already holds" in tiny("run", "--out", "kept", expect=2).err
    assert tiny.record("kept") == record


def test_inspect_reads_precision_and_scaling_from_public_models(ws, shared_data):
    expected = {
        "mlperf_kws_float32": ("int8-dynamic", None),
        "micro_seanet_conv0_int16": ("int16x8", None),
        "mediapipe_face_detection_short_range_fp16": ("fp16", None),
        "tf2_mobilenet_v2_1.0_224_ptq": ("int8", {"mean": [127.5], "std": [127.5]}),
        "mobilenet_v1_0.25_224_uint8": ("uint8", {"mean": [127.5], "std": [127.5]}),
    }
    found = {name: ws("inspect", shared_data / f"tflite/{name}.tflite", "--json").json for name in expected}
    assert {name: (facts["precision"], facts["input_scaling"]) for name, facts in found.items()} == expected
