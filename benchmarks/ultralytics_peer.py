"""Run by a Python that has Ultralytics. Prints its mean ms outside inference, and its peak MB."""

import os
import sys
import time

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}

from ultralytics import YOLO


def main(model_path, folder):
    model, paths = YOLO(model_path, task="detect"), [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    for path in paths[-3:]:
        model.predict(path, verbose=False)
    start_s = time.perf_counter()
    inference_ms = sum(model.predict(path, verbose=False)[0].speed["inference"] for path in paths)
    outside_ms = ((time.perf_counter() - start_s) * 1000 - inference_ms) / len(paths)
    with open("/proc/self/status") as status:
        print(outside_ms, next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6)


main(*sys.argv[1:])
