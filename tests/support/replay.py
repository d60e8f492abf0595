"""Copies of real runs with recorded timings, so that the right verdict is known."""

import csv
import json
import shutil


def replay(ws, source, name, times_ms, change_record=lambda record: None):
    """`times_ms` has a time for each process, or gives (total, invoke) for a row of samples.csv and its position."""
    folder = shutil.copytree(ws.root / source, ws.root / name)
    rows = ws.rows("samples.csv", source)
    for position, row in enumerate(rows):
        times = times_ms(row, position) if callable(times_ms) else [times_ms[int(row["process"]) - 1]] * 2
        row["total_ms"], row["invoke_ms"] = times
    with open(folder / "samples.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    record = ws.record(source) | {"id": name}
    change_record(record)
    (folder / "run.json").write_text(json.dumps(record))
    return name
