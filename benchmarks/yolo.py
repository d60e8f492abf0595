"""A YOLO export: the work around it beside Ultralytics' own, and `evaluate` on two cores beside one."""

import os
import statistics
import subprocess
from functools import partial

from PIL import Image

from benchmarks.rig import CORE, SCALING, in_turns, medians, seconds
from harness.datasets.yolo_data import read_yolo_data
from tests.support.workspace import REPOSITORY


def beside_ultralytics(rig):
    if not (rig.yolo and rig.yolo_data and rig.ultralytics_python):
        yield ("needs --yolo, --yolo-data and --ultralytics-python",)
        return
    paths = [image.path for image in read_yolo_data(rig.yolo_data).images]
    for number, path in enumerate(paths):
        rig.ws.write(f"own/{number}.jpg", path.read_bytes())
    (rig.ws.root / "frames").mkdir()
    for number, path in enumerate(paths[:30]):
        frame = Image.open(path).convert("RGB").resize((1920, 1080), Image.Resampling.BICUBIC)
        frame.save(rig.ws.root / f"frames/{number}.jpg", quality=90)
    for folder in (rig.ws.root / "own", rig.ws.root / "frames", rig.enlarged_photos(12)):
        for decode in ("full", "scaled"):
            sides = in_turns(partial(_ours, rig, folder, decode), partial(_peer, rig, folder), 5)
            (ours_ms, ours_mb), (peer_ms, peer_mb) = (map(statistics.median, zip(*side, strict=True)) for side in sides)
            yield (
                f"{folder.name}, {decode}",
                f"{ours_ms:.2f} ms, {ours_mb:.0f} MB",
                f"{peer_ms:.2f} ms, {peer_mb:.0f} MB",
                f"{ours_ms / peer_ms:.2f}, {ours_mb / peer_mb:.2f}",
            )


def _ours(rig, folder, decode):
    count = len(os.listdir(folder))
    rig.ws(
        "run",
        rig.yolo,
        "--images",
        folder,
        "--decode",
        decode,
        "--max-inputs",
        count,
        "--runs",
        count,
        "--processes",
        1,
    )
    return rig.summary("mean_ms") - rig.summary("invoke_mean_ms"), rig.summary("peak_rss_mb")


def _peer(rig, folder):
    script = REPOSITORY / "benchmarks/ultralytics_peer.py"
    argv = ["taskset", "-c", str(CORE), rig.ultralytics_python, script, rig.yolo, folder]
    return list(map(float, subprocess.run(argv, capture_output=True, check=True).stdout.splitlines()[-1].split()))


def evaluate_on_two_cores(rig):
    """The whole command, with the controller on the same cores."""
    jobs = [("MobileNet", (rig.mobilenet(2), "--labels", rig.labelled_copies(copies), *SCALING)) for copies in (1, 10)]
    if rig.yolo and rig.yolo_data:
        jobs.append(("YOLO", (rig.yolo, "--labels", rig.yolo_data)))
    for name, arguments in jobs:
        answers = set()

        def timed(count, arguments=arguments, answers=answers):
            pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[-count:])
            wall_s = seconds(lambda: rig.ws.finish(rig.ws.start("evaluate", *arguments, preexec_fn=pin)))
            answers.add((rig.ws.latest / "answers/1.jsonl").read_bytes())
            return wall_s

        two_s, one_s = medians(partial(timed, 2), partial(timed, 1), 3)
        same = "the same answers" if len(answers) == 1 else "OTHER ANSWERS"
        yield (
            f"{name}, {rig.ws.record()['cells'][0]['input_count']} images, {same}",
            f"{two_s:.2f} s",
            f"{one_s:.2f} s",
            f"{one_s / two_s:.2f}",
        )
