"""Parked, isolated and busy cores. Where that needs hardware, the kernel's answers are replayed."""

import errno
import os
import subprocess
import sys
import time

import pytest

from harness.agent.frames import AgentError
from harness.agent.server import cpus
from harness.agent.server.core_choice import find_core
from tests.support import arm
from tests.support.sandbox import write_script

SNAPDRAGON = cpus.parse_cpuinfo(arm.cpuinfo([0xD05] * 4 + [0xD41] * 3 + [0xD44]))


class Kernel:
    """Hides and refuses the `parked` cores until a task that may run on them has worked for `wakes_after_s`."""

    def __init__(self, monkeypatch, mask, parked=(), wakes_after_s=0.05):
        self.mask, self._parked, self._wakes_after_s, self._loaded_s = set(mask), set(parked), wakes_after_s, None
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: self.mask & self._active())
        monkeypatch.setattr(os, "sched_setaffinity", self._set)
        monkeypatch.setattr(os, "cpu_count", lambda: 8)

    def _active(self):
        is_awake = self._loaded_s and time.monotonic() > self._loaded_s + self._wakes_after_s
        return set(range(8)) - (set() if is_awake else self._parked)

    def _set(self, _, cores):
        if not cores & self._active():
            raise OSError(errno.EINVAL, "Invalid argument")
        self.mask = set(cores)
        self._loaded_s = self._loaded_s or (time.monotonic() if cores & self._parked else None)


@pytest.mark.parametrize(("wakes_after_s", "chosen", "withheld"), [(0.05, {7}, []), (1000, {4, 5, 6}, [7])])
def test_a_parked_core_is_woken_or_else_the_next_cluster_is_taken(monkeypatch, wakes_after_s, chosen, withheld):
    Kernel(monkeypatch, range(8), {7}, wakes_after_s)
    core, faster = find_core("fastest", SNAPDRAGON, os.sched_getaffinity(0), may_park=True)
    assert core in chosen and faster == withheld


def test_an_isolated_core_is_used_but_one_that_taskset_left_out_is_not(monkeypatch, tmp_path):
    Kernel(monkeypatch, range(7))
    assert find_core(7, SNAPDRAGON, set(range(7)), may_park=False) == (7, [])
    assert find_core("fastest", SNAPDRAGON, {0, 4}, may_park=False, root=str(tmp_path)) == (4, [7])
    (tmp_path / "sys/devices/system/cpu").mkdir(parents=True)
    (tmp_path / "sys/devices/system/cpu/isolated").write_text("2,6-7\n")
    assert find_core("fastest", SNAPDRAGON, {0, 4}, may_park=False, root=str(tmp_path)) == (7, [])
    with pytest.raises(AgentError, match="Core 9 is not among"):
        find_core(9, SNAPDRAGON, {0, 4}, may_park=False)


two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")


@two_cores
def test_a_core_outside_the_inherited_mask_can_be_named(tiny):
    first, *_, last = sorted(os.sched_getaffinity(0))
    tiny.target("local", core=last)
    tiny.finish(tiny.start("run", "--runs", 2, preexec_fn=lambda: os.sched_setaffinity(0, {first})))
    assert tiny.rows("summary.csv")[0]["core"] == str(last)


@two_cores
def test_the_idlest_of_equal_cores_is_taken(tiny):
    last = max(os.sched_getaffinity(0))
    neighbours = [subprocess.Popen(["taskset", "-c", str(last), "sh", "-c", "while :; do :; done"]) for _ in range(4)]
    try:
        tiny("run", "--runs", 2)
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()
    assert tiny.rows("summary.csv")[0]["core"] != str(last)


def test_a_failed_pin_is_not_taken_for_a_missing_runtime(tiny, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def refuse(*_):\n    raise OSError(22, 'Invalid argument')\n"
        "if 'worker.main' in sys.orig_argv[-1]:\n"
        "    os.sched_setaffinity, os.sched_getaffinity = refuse, lambda _: set()\n"
    )
    python = write_script(tmp_path / "python", f'PYTHONPATH=$PYTHONPATH:{tmp_path} exec {sys.executable} "$@"')
    tiny.target("local", python=python)
    said = tiny("run", "--runs", 1, expect=3).err
    assert "could not be pinned" in said and "installing" not in said
