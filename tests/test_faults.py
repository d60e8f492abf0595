"""Faults with real processes and sockets. Nothing measured is lost, and the exit code is right."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from recipes.networks import equal_layers
from tests.support import models
from tests.support.sandbox import write_script
from tests.support.workspace import wait_for

RUNS = 60
# It sleeps, so that a run lasts long enough to be struck, and does whatever the file `order` says.
PIPELINE = """
import os, time
from harness.agent.pipelines import Pipeline

class Slow(Pipeline):
    def run(self, source):
        self.network.invoke()
        time.sleep(0.03)
        if os.path.exists(self.settings["order"]):
            exec(open(self.settings["order"]).read())
"""


@pytest.fixture
def slow(tiny):
    tiny.write("models/slow.py", PIPELINE)
    tiny.workload("tiny", "tiny.tflite", pipeline="slow.py", settings={"order": tiny.root / "order"}, timeout_s=3)
    return tiny


def begin(ws, *arguments):
    """Starts a run, and returns once it has stored some samples."""
    process = ws.start("run", "--runs", RUNS, "--processes", 2, *arguments)
    return process, wait_for(lambda: ws.rows("samples.csv"))


def assert_complete(ws, earlier_samples):
    samples = ws.rows("samples.csv")
    assert samples[: len(earlier_samples)] == earlier_samples
    assert [row["input"] for row in samples if not row["spoiled"]] == [f"generated-{at % 30}" for at in range(RUNS)]
    assert [(row["status"], row["n"]) for row in ws.rows("summary.csv")] == [("ok", str(RUNS))]


def agent_processes(parent):
    return [
        each for each in psutil.Process(parent.pid).children(recursive=True) if "harness" in " ".join(each.cmdline())
    ]


def assert_all_end(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(processes) >= 2  # the server and a worker
    wait_for(lambda: all(map(has_ended, processes)), timeout_s=15)


@pytest.mark.parametrize("fault", ["drop", "silence"])
def test_a_lost_link_is_made_again(slow, sshd, relay, fault):
    slow.target("board", **sshd.settings(port=relay.port, link_timeout_s=2))
    process, earlier = begin(slow)
    getattr(relay, fault)()
    assert "reconnecting" in slow.finish(process).err
    assert relay.connections == 2
    assert_complete(slow, earlier)


def test_a_reboot_is_waited_out(slow, sshd):
    slow.target("board", **sshd.settings())
    process, earlier = begin(slow)
    sshd.stop()
    wait_for(lambda: "reconnecting" in process.stderr.readline())
    sshd.start()
    slow.finish(process)
    assert_complete(slow, earlier)


def test_a_board_that_stays_away_fails_alone_and_can_be_resumed(slow, sshd):
    slow.target("board", **sshd.settings(reconnect_s=1))
    slow.target("local")
    process = slow.start("run", "--runs", RUNS, "--processes", 2)
    wait_for(lambda: any(row["target"] == "board" for row in slow.rows("samples.csv")))
    sshd.stop()
    assert "board (tiny fp32): The link was lost" in slow.finish(process, expect=3).err
    board, local = slow.rows("summary.csv")
    assert (board["status"], local["status"]) == ("failed", "ok") and 0 < int(board["n"]) < RUNS
    assert slow.rows("latency.csv")[0]["fp32"].endswith("[failed]")
    sshd.start()
    slow("run", "--resume")
    assert [(row["status"], row["n"]) for row in slow.rows("summary.csv")] == [("ok", str(RUNS))] * 2
    assert slow.rows("summary.csv")[1] == local


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_saved_and_resumed(slow, sshd, number):
    slow.target("board", **sshd.settings())
    process, earlier = begin(slow)
    process.send_signal(number)
    assert "--resume" in slow.finish(process, expect=130).err
    assert slow.record()["state"] == "interrupted"
    (cell,) = slow.rows("summary.csv")
    assert cell["status"] == "incomplete" and float(cell["mean_ms"]) > 0
    slow("run", "--resume")
    assert_complete(slow, earlier)


def test_a_killed_controller_leaves_no_process_and_its_run_is_resumed(slow, sshd):
    slow.target("board", **sshd.settings())
    process, earlier = begin(slow)
    slow.write("order", "open(self.settings['order'] + '.hung', 'w'); time.sleep(1000)")
    wait_for((slow.root / "order.hung").exists)
    on_board = agent_processes(sshd.process)
    process.kill()
    process.communicate()
    assert_all_end(on_board)
    (slow.root / "order").unlink()
    with open(slow.latest / "samples.csv", "a") as file:
        file.write("board,tiny,fp32,1,generated-9,3")
    assert "incomplete" in slow("report", expect=3).out
    slow("run", "--resume")
    assert_complete(slow, earlier)


def test_a_board_cleans_up_after_a_controller_that_fell_silent(slow, sshd):
    slow.target("board", **sshd.settings(link_timeout_s=1))
    process, earlier = begin(slow)
    slow.write("order", "open(self.settings['order'] + '.hung', 'w'); time.sleep(1000)")
    wait_for((slow.root / "order.hung").exists)
    on_board = agent_processes(sshd.process)
    process.send_signal(signal.SIGSTOP)
    assert_all_end(on_board)
    (slow.root / "order").unlink()
    process.send_signal(signal.SIGCONT)
    slow.finish(process)
    assert_complete(slow, earlier)


def test_a_hung_worker_does_not_outlive_a_killed_server(slow):
    process, earlier = begin(slow)
    slow.write("order", "open(self.settings['order'] + '.hung', 'w'); time.sleep(1000)")
    wait_for((slow.root / "order.hung").exists)
    server, worker = agent_processes(process)
    (slow.root / "order").unlink()
    server.kill()
    assert_all_end([server, worker])
    slow.finish(process)
    assert_complete(slow, earlier)


def test_a_worker_killed_once_is_replaced(slow):
    process, earlier = begin(slow)
    slow.write("order", "os.remove(self.settings['order']); os.kill(os.getpid(), 9)")
    assert "trying once more" in slow.finish(process).err
    assert_complete(slow, earlier)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "lack of memory"),
        ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        ("time.sleep(1000)", "no answer in 3 s"),
    ],
)
def test_a_worker_that_keeps_failing_fails_its_cell_alone(slow, order, cause):
    slow.workload("unharmed", "tiny.tflite")
    process, earlier = begin(slow)
    slow.write("order", order)
    assert cause in slow.finish(process, expect=3).err
    assert slow.rows("samples.csv")[: len(earlier)] == earlier
    assert [row["status"] for row in slow.rows("summary.csv")] == ["failed", "ok"]


def test_a_changed_model_is_not_resumed(slow):
    process, _ = begin(slow)
    process.terminate()
    slow.finish(process, expect=130)
    equal_layers(slow.root / "models/tiny.tflite", 1)
    assert "has changed" in slow("run", "--resume", expect=2).err


def test_a_second_controller_waits_and_says_for_whom(slow, sshd):
    slow.target("board", **sshd.settings())
    first, _ = begin(slow, "--target", "board")
    slow.write("order", "time.sleep(1)")
    slow.target("impatient", lock_timeout_s=0.2)
    assert "still has the board" in slow("deploy", "--target", "impatient", expect=3).err
    second = slow.start("run", "--target", "local", "--runs", 2, "--out", "second")
    assert f"(target board, process {first.pid})" in second.stderr.readline()
    assert not slow.rows("samples.csv", "second")
    (slow.root / "order").unlink()
    first.kill()
    first.communicate()
    slow.finish(second)


def test_two_targets_on_one_machine_take_turns(slow, sshd):
    slow.target("a", **sshd.settings())
    slow.target("b", **sshd.settings(workdir=sshd.folder / "other"))
    assert "waiting for" in slow("run", "--runs", 20, "--processes", 2).err
    order = [row["target"] for row in slow.rows("samples.csv")]
    assert order in (sorted(order), sorted(order, reverse=True))


def test_a_full_disk_is_named_and_leaves_no_partial_file(tiny, sandbox):
    server = sandbox(home_mb=1)
    tiny.target("full", **server.user_settings())
    tiny.target("local")
    equal_layers(tiny.root / "models/tiny.tflite", 40)
    assert "is full" in tiny("run", "--runs", 1, expect=3).err
    assert [row["status"] for row in tiny.rows("summary.csv")] == ["failed", "ok"]
    assert not [path for path in server.home.rglob("*.tflite") if path.name != "doubler.tflite"]


def test_a_deploy_cut_off_midway_leaves_nothing_half_written(tiny, sshd, relay):
    size_bytes = equal_layers(tiny.root / "models/tiny.tflite", 100).stat().st_size
    tiny.target("board", **sshd.settings(port=relay.port, reconnect_s=0))
    relay.cut_after_bytes = size_bytes // 2
    assert "link was lost" in tiny("deploy", expect=3).err
    store = sshd.folder / "work/harness-store"
    wait_for(lambda: not list(store.glob("incoming*")))
    assert not list(store.glob("files/*"))
    tiny.target("board", **sshd.settings(port=relay.port))
    relay.cut_after_bytes = size_bytes // 2
    tiny("deploy")
    assert [path.stat().st_size for path in store.glob("files/*")] == [size_bytes]


def test_deploys_at_once_both_succeed(colours, sshd):
    colours.target("board", **sshd.settings())
    processes = [colours.start("deploy", "--json") for _ in range(3)]
    assert sorted(colours.finish(each).json["board"]["copied_files"] for each in processes) == [0, 0, 7]


def test_the_cache_drops_what_was_used_longest_ago(tiny):
    tiny.target("local", cache_mb=4, workdir=tiny.home / "work")
    sizes = [equal_layers(tiny.root / f"{layers}.tflite", layers).stat().st_size for layers in (40, 41, 42)]
    for layers in (40, 41, 40, 42):
        tiny("deploy", f"{layers}.tflite")
    assert sorted(path.stat().st_size for path in tiny.home.glob("work/*/files/*")) == [sizes[0], sizes[2]]


def test_clean_removes_what_the_harness_made_and_nothing_else(colours, sshd):
    mine = sshd.folder / "mine"
    (mine / "files").mkdir(parents=True)
    (mine / "files/notes.txt").write_text("keep")
    colours.target("shared", **sshd.settings(workdir=mine))
    colours.target("own", **sshd.settings(workdir=sshd.folder / "new/deep"))
    colours("deploy")
    colours("clean")
    assert sorted(mine.rglob("*")) == [mine / "files", mine / "files/notes.txt"]
    assert not (sshd.folder / "new").exists()


@pytest.fixture
def firmware(slow, tmp_path):
    """A stand-in for a Pi's vcgencmd. Returns the file that holds its flags."""
    flags = tmp_path / "flags"
    flags.write_text("0x50000")  # history from before the run spoils nothing
    answers = f'get_throttled) echo throttled=$(cat {flags});; measure_clock) echo "frequency(48)=1500000000";;'
    script = write_script(tmp_path / "bin/vcgencmd", f"case $1 in {answers} esac")
    slow.env["PATH"] = f"{script.parent}:{slow.env['PATH']}"
    return flags


def test_a_throttled_block_is_kept_marked_and_measured_again(slow, firmware):
    process, earlier = begin(slow)
    firmware.write_text("0x50004")
    wait_for(lambda: any(row["spoiled"] == "throttled" for row in slow.rows("samples.csv")))
    firmware.write_text("0x50000")
    assert "stored but not counted" in slow.finish(process).out
    assert_complete(slow, earlier)
    assert slow.rows("conditions.csv")[0]["clock_mhz"] == "1500"


def test_a_cell_that_stays_spoiled_says_so_and_has_no_figure(slow, firmware):
    firmware.write_text("0x1")
    slow.target("local", cooldown_s=0.5)
    assert "power supply" in slow("run", "--runs", 3, expect=3).err
    assert slow.rows("latency.csv")[0]["fp32"] == "[undervoltage]"
    assert {row["spoiled"] for row in slow.rows("samples.csv")} == {"undervoltage"}
    assert "power supply" in slow("doctor", expect=3).err


def test_doctor_names_the_group_that_the_firmware_needs(tiny, tmp_path):
    script = write_script(tmp_path / "bin/vcgencmd", "echo Can\\'t open device file: /dev/vcio; exit 255")
    said = tiny("doctor", env={"PATH": f"{script.parent}:{tiny.env['PATH']}"}).text
    assert re.search("throttle flags +unknown", said) and "usermod -aG video" in said


def test_a_sustained_run_counts_the_hot_half_though_it_is_throttled(slow, firmware):
    firmware.write_text("0x4")
    slow("run", "--sustained", "2s")
    marks = [row["spoiled"] for row in slow.rows("samples.csv")]
    assert marks[0] == "heating" and marks[-1] == "" and "throttled" not in marks
    assert slow.rows("summary.csv")[0]["n"] == str(marks.count(""))


def test_a_lost_pin_spoils_its_block_and_is_restored(slow):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is no other core to move to")
    process, earlier = begin(slow)
    slow.write("order", f"os.remove(self.settings['order']); os.sched_setaffinity(0, {os.sched_getaffinity(0)})")
    slow.finish(process)
    assert "unpinned" in {row["spoiled"] for row in slow.rows("samples.csv")}
    assert_complete(slow, earlier)


def test_a_neighbour_on_the_core_spoils_a_run_but_not_a_gate(ws):
    core = max(os.sched_getaffinity(0))
    ws.target("local", core=core, cooldown_s=0.5)
    for layers in (20, 40):
        equal_layers(ws.root / f"{layers}.tflite", layers)
    with subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            assert "Other programs" in ws("run", "40.tflite", expect=3).err
            (cell,) = ws.rows("summary.csv")
            assert (cell["status"], cell["mean_ms"]) == ("busy", "") and cell["provisional_ms"] and cell["peak_rss_mb"]
            assert ws.rows("latency.csv")[0]["fp32"].endswith(" provisional [busy]")
            assert float(ws.rows("memory.csv")[0]["fp32"]) > 0
            ws("gate", "40.tflite", "--against", "20.tflite", expect=1)
            assert {row["spoiled"] for row in ws.rows("pairs.csv")} == {""}
        finally:
            neighbour.kill()


def test_a_slow_sample_is_counted(slow):
    process, _ = begin(slow)
    slow.write("order", "os.remove(self.settings['order']); self.count('stall', 1); time.sleep(1)")
    slow.finish(process)
    assert [row["spoiled"] for row in slow.rows("samples.csv") if row.get("stall")] == [""]


def test_evaluate_goes_on_where_a_lost_link_left_it(slow, sshd, relay):
    slow.target("board", **sshd.settings(port=relay.port))
    models.colour_images(slow.root / "images", 60)
    process = slow.start("predict", "--images", "images", "--out", "out")
    wait_for(lambda: any(path.stat().st_size for path in slow.root.glob("out/answers/*")))
    relay.drop()
    slow.finish(process)
    assert [row["input"] for row in slow.rows("predictions.csv", "out")] == [f"{at:03}.png" for at in range(60)]
