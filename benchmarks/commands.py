"""What the commands themselves cost."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.rig import SCALING, medians, peak_mb, seconds
from recipes.networks import doubler
from tests.support.servers import LOOPBACK, Sshd

BIN = Path(sys.executable).parent


def ssh_command(server, port=None):
    return [
        "ssh",
        "-F/dev/null",
        f"-p{port or server.port}",
        f"-i{server.identity_file}",
        f"-oUserKnownHostsFile={server.known_hosts}",
    ]


def rsync(server, sources, destination, port=None):
    subprocess.run(
        ["rsync", "-a", "-e", shlex.join(ssh_command(server, port)), *sources, f"{LOOPBACK}:{destination}"], check=True
    )


def time_outside_inference(rig):
    """Three precisions, three processes each, 30 inferences a process. Both sides have deployed once before."""
    ws, server = rig.ws, Sshd(rig.folder / "board")
    fp32 = rig.mobilenet()
    products = ws("quantize", fp32, "--precisions", "fp16,int8", "--json").json
    files = {"fp32": fp32} | {each["precision"]: ws.root / each["files"][0] for each in products}
    ws.workload("net", precisions=files, images=rig.thirty_photos())
    ws.target("board", **server.settings())
    there, figures = rig.folder / "peer", rig.folder / "figures.json"

    def ours():
        return (
            seconds(lambda: ws("run", "--processes", 3))
            - sum(float(row["total_ms"]) for row in ws.rows("samples.csv") if not row["spoiled"]) / 1000
        )

    def peer():
        outside_s = seconds(lambda: rsync(server, files.values(), f"{there}/"))
        for path in [*files.values()] * 3:
            remote = f"{BIN}/litert-benchmark --model {there / path.name} --num_runs 30 --result_json {figures}"
            argv = [*ssh_command(server), LOOPBACK, remote]
            outside_s += seconds(lambda argv=argv: subprocess.run(argv, check=True, capture_output=True))
            outside_s -= json.loads(figures.read_text())["latency"]["avg_ms"] * 30 / 1000
        return outside_s

    try:
        ws("deploy")
        rsync(server, files.values(), f"{there}/")
        ours_s, peer_s = medians(ours, peer, 3)
    finally:
        server.stop()
    yield f"{ours_s:.2f} s", f"{peer_s:.2f} s", f"{ours_s / peer_s:.2f}"


def help_time(rig):
    def timed(*argv):
        return lambda: seconds(lambda: subprocess.run(argv, check=True, capture_output=True))

    ours_s, pandas_s = medians(timed(BIN / "harness", "--help"), timed(sys.executable, "-c", "import pandas"), 9)
    yield f"{ours_s * 1000:.0f} ms", f"{pandas_s * 1000:.0f} ms", f"{ours_s / pandas_s:.2f}"


def evaluate_overhead(rig):
    ws, model = rig.ws, rig.mobilenet(2)
    for copies in (1, 10):
        arguments = ["evaluate", model, "--labels", rig.labelled_copies(copies), *SCALING]
        process = ws.start(*arguments)
        peaks_mb = []
        wall_s = seconds(lambda process=process, peaks_mb=peaks_mb: peaks_mb.append(peak_mb(process)))
        ws.finish(process)
        inference_s, count = (ws.record()["cells"][0][key] for key in ("inference_s", "input_count"))
        yield (
            f"{count} images: {wall_s:.1f} s, {peaks_mb[0]:.0f} MB",
            f"{inference_s:.1f} s",
            f"{wall_s / inference_s:.2f}",
        )


def report_scaling(rig):
    ws = rig.ws
    ws("init")
    ws("run", "--processes", 3, "--out", "seed")
    record, stored = ws.record("seed"), 0
    for runs in (100, 1000):
        for number in range(stored, runs):
            folder = shutil.copytree(ws.root / "seed", ws.root / f"results/{number}")
            (folder / "run.json").write_text(
                json.dumps(record | {"id": str(number), "started": f"{2000 + number}-01-01T00:00:00+00:00"})
            )
        stored = runs
        history_s = seconds(lambda: ws("report", "0", "--html"))
        merged_s = seconds(lambda runs=runs: ws("report", *range(runs), "--html", "--out", f"merged-{runs}"))
        yield f"{runs} runs", f"history {history_s:.2f} s", f"all merged {merged_s:.2f} s"
    shutil.rmtree(ws.root / "results")
    for samples in (100_000, 1_000_000):
        run_s = seconds(lambda samples=samples: ws("run", doubler(ws.root / "tiny.tflite"), "--runs", samples))
        yield f"{samples} samples", f"report {seconds(lambda: ws('report', '--html')):.2f} s", f"run {run_s:.1f} s"
