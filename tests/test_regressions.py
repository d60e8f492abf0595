"""The gate against changes that a user would feel. Each is far larger than any noise."""

import shutil

import pytest

from recipes.networks import equal_layers
from tests.support import models
from tests.support.pipelines import changeable
from tests.support.replay import replay

WIDE = ("--threshold", "30%")


@pytest.fixture
def net(ws):
    equal_layers(ws.root / "models/net.tflite", 10)
    changeable(ws)
    ws.commit()
    return ws


def gate(ws, *arguments, expect):
    (cell,) = ws("gate", "--against", "main", *WIDE, *arguments, "--json", expect=expect).json["cells"]
    return cell


@pytest.mark.parametrize(
    "settings",
    [{"stall_every": 200, "stall_ms": 1500}, {"drift_ms": 0.02}, {"helper_ms": 8}],
    ids=lambda settings: next(iter(settings)),
)
def test_a_slower_pipeline_is_a_regression_of_the_end_to_end_time_alone(net, settings):
    changeable(net, **settings)
    total, invoke = gate(net, expect=1)["changes"]
    assert (total["verdict"], total["change"] > 0.3, invoke["verdict"] != "regression") == ("regression", True, True)


def test_a_helper_that_is_not_waited_for_counts_too(net):
    changeable(net, background_ms=8)
    total, _ = gate(net, expect=1)["changes"]
    assert total["verdict"] == "regression" and total["change"] > 0.3


def test_a_pass_says_how_much_was_watched_and_stores_both_clocks(net):
    cell = gate(net, expect=0)
    pairs = net.rows("pairs.csv")
    assert cell["watched_calls"] == max(int(row["pair"]) for row in pairs if row["long_lived"] == "True") >= 500
    assert f"up to {cell['watched_calls']} in one process" in (net.latest / "gate.md").read_text()
    assert all(int(row["wall_ns"]) > 0 and int(row["cpu_ns"]) > 0 and row["major_faults"].isdigit() for row in pairs)


def test_a_wait_beside_a_helper_is_not_taken_for_a_neighbour(net):
    changeable(net, helper_ms=5)
    net.commit()
    changeable(net, helper_ms=5, sleep_ms=5)
    assert gate(net, expect=1)["stage"] == "extra"


def test_run_counts_a_helper_as_the_pipelines_own_work(net):
    changeable(net, helper_ms=20)
    net("run", "--runs", 30, "--processes", 1)
    assert all(float(block["cpu_s"]) >= 0.02 * int(block["samples"]) for block in net.rows("conditions.csv"))


def test_a_budget_holds_in_a_long_lived_process_too(net):
    changeable(net, gate={"budget": {"max_ms": 400}}, stall_every=400, stall_ms=500)
    net.commit()
    (check,) = gate(net, expect=1)["checks"]
    assert check["value"] == max(float(row["total_ms"]) for row in net.rows("long_lived.csv") if not row["spoiled"])


@pytest.mark.parametrize("settings", [{"load_ms": 500, "ballast_mb": 100}, {"first_ms": 500, "leak_kb": 200}])
def test_load_time_and_memory_are_shown_when_they_move_and_can_fail(net, settings):
    changeable(net, **settings)
    shown = net("gate", "--against", "main", "--threshold", "900%").out
    assert "Load time went from" in shown and "Peak memory went from" in shown
    for metric in ("load", "memory"):
        changes = gate(net, "--threshold", "900%", f"--{metric}-threshold", "100%", expect=1)["changes"]
        assert [change["metric"] for change in changes if change["verdict"] == "regression"] == [metric]


@pytest.mark.parametrize("images", [[], ["--images", "images"]])
def test_a_detector_that_lost_its_post_processing_is_not_faster(ws, images):
    models.colour_images(ws.root / "images")
    arguments = ["gate", models.raw_detector(ws.root / "new.tflite"), *images, "--threshold", "900%"]
    arguments += ["--against", models.ssd_detector(ws.root / "old.tflite")]
    words = "pipeline: detect -> tensor" if images else "detection operator: in the graph -> none"
    assert f"unlike work ({words})" in ws(*arguments, expect=3).out
    assert words in ws(*arguments, "--allow-unlike").out


def test_a_gate_that_compares_nothing_does_not_pass(net):
    shutil.copy(net.root / "models/net.toml", net.root / "models/copy.toml")
    arguments = ["gate", "--against", "main", "--model", "copy", "--runs", 1]
    assert "Nothing was compared" in net(*arguments, expect=3).out
    assert 'errors="1"' in (net.latest / "junit.xml").read_text()
    assert "Pass" in net(*arguments, "--allow-new").out


def test_a_faster_invoke_in_a_slower_pipeline_is_not_headed_faster(tiny):
    tiny("run", "--out", "real")
    old = replay(tiny, "real", "old", lambda *_: (10, 4))
    outcome = tiny("compare", old, replay(tiny, "real", "new", lambda *_: (10.35, 2.08)))
    assert outcome.out.splitlines()[-1].startswith("Pass") and "-48.0%" in outcome.out and "+3.5%" in outcome.out


def test_sustained_runs_are_compared(tiny):
    tiny("run", "--sustained", "1s", "--out", "real")
    old, same, slower = (
        replay(tiny, "real", name, lambda _, position, ms=ms: (ms + position % 3 / 10, ms))
        for name, ms in (("old", 10), ("same", 10), ("slower", 11))
    )
    assert "Pass" in tiny("compare", old, same, "--memory-threshold", "10%").out
    assert "Regression" in tiny("compare", old, slower, expect=1).out
