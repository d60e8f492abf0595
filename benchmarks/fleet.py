"""Many files, and many targets."""

import shutil
import subprocess

import numpy as np
from PIL import Image

from benchmarks.commands import rsync
from benchmarks.rig import medians, peak_mb, seconds
from recipes.networks import doubler
from tests.support import models
from tests.support.servers import Relay, Sshd


def many_small_files(rig):
    """2,000 images of about 60 kB to an empty target. The harness also runs a model there."""
    ws, server, random = rig.ws, Sshd(rig.folder / "board"), np.random.default_rng(0)
    images = ws.root / "images"
    images.mkdir()
    for number in range(2000):
        Image.fromarray(random.integers(0, 256, (300, 330, 3), np.uint8)).save(images / f"{number}.jpg")
    ws.workload("net", models.colour_classifier(ws.root / "models/net.tflite").name, images=images, max_inputs=2000)
    relay = Relay(server, bytes_a_second=50e6 / 8, round_trip_s=0.02)

    def fresh(folder, action):
        def timed():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(["sync"], check=True)
            return seconds(action)

        return timed

    def both(source, port, turns):
        ws.target("board", **server.settings(port=port))
        there = rig.folder / "peer"
        ours = fresh(server.folder / "work", lambda: ws("deploy", "--images", source))
        return medians(ours, fresh(there, lambda: rsync(server, [source], f"{there}/", port)), turns)

    try:
        every, one, shaped = (
            both(images, server.port, 5),
            both(images / "0.jpg", server.port, 5),
            both(images, relay.port, 3),
        )
    finally:
        relay.stop()
        server.stop()
    added = [total_s - fixed_s for total_s, fixed_s in zip(every, one, strict=True)]
    for name, (ours_s, rsync_s) in (
        ("50 Mbit/s, 20 ms", shaped),
        ("loopback", every),
        ("less that for one image", added),
    ):
        yield f"{name}: {ours_s:.2f} s", f"{rsync_s:.2f} s", f"{ours_s / rsync_s:.2f}"


def many_targets(rig):
    """They share one machine, so its lock makes them take turns; all 32 connections are open at once."""
    ws, server = rig.ws, Sshd(rig.folder / "board")
    ws.workload("tiny", doubler(ws.root / "models/tiny.tflite").name)
    for number in range(32):
        ws.target(f"board-{number:02}", **server.settings(workdir=server.folder / str(number)))
    try:
        process = ws.start("run", "--processes", 1, stderr=subprocess.STDOUT, stdout=(rig.folder / "log").open("w"))
        controller_mb = peak_mb(process)
    finally:
        server.stop()
    yield f"{sum(row['status'] == 'ok' for row in ws.rows('summary.csv'))} of 32 sound", f"{controller_mb:.0f} MB"
