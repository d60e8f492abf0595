"""A user's pipeline that its settings make slower, in each of the ways that real changes do."""

_SOURCE = '''
import random, subprocess, sys, time
from harness.agent.pipelines import Pipeline

HELPER = """
import sys, time
for line in sys.stdin:
    until = time.thread_time() + float(line) / 1000
    while time.thread_time() < until:
        pass
    print(flush=True)
"""


def compute(ms):
    until = time.thread_time() + ms / 1000
    while time.thread_time() < until:
        pass


class Changeable(Pipeline):
    def setup(self):
        self.calls, self.kept, self.inputs, get = 0, [], {}, self.settings.get
        time.sleep(get("load_ms", 0) / 1000)
        self.ballast = b"x" * (get("ballast_mb", 0) * 10**6)
        if get("helper_ms") or get("background_ms"):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.helper = subprocess.Popen([sys.executable, "-S", "-c", HELPER], bufsize=0, **pipes)
            self.ask_helper(0, wait=True)

    def ask_helper(self, ms, wait):
        self.helper.stdin.write(b"%f\\n" % ms)
        if wait:
            self.helper.stdout.readline()

    def run(self, source):
        self.calls, get = self.calls + 1, self.settings.get
        self.network.write(source[0], 0)
        self.network.invoke()
        compute(get("compute_ms", 0) + get("drift_ms", 0) * self.calls)
        if self.calls == 1:
            time.sleep(get("first_ms", 0) / 1000)
        if self.calls % get("stall_every", 10**9) == 0 or random.random() < get("stall_chance", 0):
            time.sleep(get("stall_ms") / 1000)
        if get("fifth_ms") and self.inputs.setdefault(source[0].flat[:4].tobytes(), len(self.inputs)) % 5 == 0:
            compute(get("fifth_ms"))
        if get("helper_ms"):
            self.ask_helper(get("helper_ms"), wait=True)
        if get("background_ms"):
            self.ask_helper(get("background_ms"), wait=False)
        if get("sleep_ms"):
            time.sleep(get("sleep_ms") / 1000)
        if get("leak_kb"):
            self.kept.append(b"x" * (get("leak_kb") * 1000))
        self.lap("extra")
'''


def changeable(ws, gate=None, **settings):
    """The workload `net`, on models/net.tflite."""
    ws.write("models/changeable.py", _SOURCE)
    ws.workload("net", "net.tflite", pipeline="changeable.py", settings=settings, gate=gate)
