"""Equal work reads equal, and a difference comes with its uncertainty."""

import numpy as np
import pytest
from PIL import Image

from harness.analysis.speedups import LOOKS, speedup
from harness.store.record import CellRecord, RunRecord
from harness.store.run import Run
from harness.store.samples import Samples
from recipes.networks import equal_layers
from tests.support import models
from tests.support.replay import replay


def test_decoding_does_not_page_fault_whatever_loading_freed(ws):
    (ws.root / "photos").mkdir()
    for number in range(3):
        pixels = np.random.default_rng(number).integers(0, 256, (900, 1200, 3), np.uint8)
        Image.fromarray(pixels).save(ws.root / f"photos/{number}.jpg")
    models.colour_classifier(ws.root / "m.tflite", side=96)
    ws("run", "m.tflite", "--images", "photos", "--precisions", "fp32,int8", "--runs", 30, "--processes", 1)
    for precision in ("fp32", "int8"):
        blocks = [row for row in ws.rows("conditions.csv") if row["precision"] == precision]
        # One image alone is over a thousand pages.
        assert sum(int(block["minor_faults"]) for block in blocks) < 1000


def test_speedups_reach_every_output_with_their_intervals(colours):
    ws, files = colours, dict.fromkeys(("fp32", "copy", "quick"), "colours.tflite")
    ws.workload("colours", precisions=files, images="images", input={"mean": 0, "std": 255})
    ws("run", "--processes", 3, "--out", "real")
    means_ms = {"fp32": [10, 10.2, 9.8], "copy": [8.3, 9.9, 9.1], "quick": [5, 5.1, 4.9]}
    replay(ws, "real", "known", lambda row, _: [means_ms[row["precision"]][int(row["process"]) - 1]] * 2)
    printed = ws("report", "known", "--html", "--markdown").out
    reference, copy, quick = ws.rows("summary.csv", "known")
    assert (reference["speedup"], quick["speedup"], quick["reference"]) == ("", "2", "fp32")
    assert float(copy["speedup_low"]) < 1 < float(copy["speedup"]) < float(copy["speedup_high"])
    for text in (printed, *((ws.root / "known" / name).read_text() for name in ("report.html", "report.md"))):
        assert "no clear difference (0." in text and "(1.89 to 2.12)" in text


def test_processes_are_added_only_while_a_speedup_is_in_doubt(ws):
    ws.write(
        "models/moody.py",
        "import time\nfrom harness.agent.pipelines import Pipeline\nclass Moody(Pipeline):\n"
        "    def setup(self):\n"
        "        with open(self.settings['tally'], 'a') as file:\n"
        "            self.wait_s = 0.005 * (file.tell() % 3)\n"
        "            file.write('.')\n"
        "    def run(self, source):\n        self.network.invoke()\n        time.sleep(self.wait_s)\n",
    )
    files = {label: equal_layers(ws.root / f"models/{label}.tflite", 1).name for label in "ab"}
    ws.workload("tie", precisions=files, pipeline="moody.py", settings={"tally": ws.root / "tally"})
    ws("run")
    first, second = ws.rows("summary.csv")
    assert first["status"] == second["status"] == "ok" and int(first["processes"]) > 3 < int(second["processes"])
    for option in ("--runs", "--processes"):
        ws("run", option, 3)
        assert [row["processes"] for row in ws.rows("summary.csv")] == ["3", "3"]


def simulated_row(random, true_speedup, processes, inputs_a_process):
    facts = {"planned": 1, "pipeline": "", "decode": "", "inputs": "", "input_count": 30, "models": {}}
    facts |= {"target": "t", "workload": "w", "inputs_sha256": "", "variant_sha256": "", "open_ended": True}
    cells = [CellRecord(precision=name, **facts) for name in "ab"]
    run = Run(None, RunRecord(harness_version="", id="", kind="run", started="", cells=cells))
    run.samples, input_ms = {cell.key: Samples() for cell in cells}, random.uniform(5, 15, 30)
    for process in range(processes):
        inputs = (np.arange(inputs_a_process) + process * inputs_a_process) % 30
        for cell, speed in zip(cells, (1, true_speedup), strict=True):
            times_ms = input_ms[inputs] / speed * np.exp(random.normal(0, 0.03) + random.normal(0, 0.05, len(inputs)))
            shared = {"process": process, "spoiled": ""}
            rows = [shared | {"input": str(at), "total_ms": ms} for at, ms in zip(inputs, times_ms, strict=True)]
            run.samples[cell.key].add_rows(rows)
        if process + 1 in LOOKS:
            yield speedup(run, cells[1], cells[0])


@pytest.mark.parametrize("inputs_a_process", [30, 10])
def test_a_tie_is_rarely_called_at_any_look_and_a_tenth_nearly_always(inputs_a_process):
    random = np.random.default_rng(0)
    called = {
        true: np.mean(
            [any(each.is_clear for each in simulated_row(random, true, 24, inputs_a_process)) for _ in range(200)]
        )
        for true in (1, 1.1)
    }
    assert called[1] <= 0.05 and called[1.1] >= 0.98
