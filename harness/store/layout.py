"""The files of a run's folder."""

from harness.metrics import TABLE_METRICS

RECORD_FILE, SAMPLES_FILE, SUMMARY_FILE = "run.json", "samples.csv", "summary.csv"
MEMORY_SERIES_FILE, CONDITIONS_FILE = "memory_series.csv", "conditions.csv"
GATE_FILE, GATE_MARKDOWN_FILE, JUNIT_FILE = "gate.json", "gate.md", "junit.xml"
PAIRS_FILE, LONG_LIVED_FILE = "pairs.csv", "long_lived.csv"
ACCURACY_FILE, PREDICTIONS_FILE = "accuracy.csv", "predictions.csv"
RANKING_FILE = "ranking.csv"
ANSWERS_FOLDER, PICTURES_FOLDER = "answers", "pictures"

_READ_FROM_ANY_RUN = (RECORD_FILE, SAMPLES_FILE, GATE_FILE, ACCURACY_FILE)
_TIMINGS = (
    SUMMARY_FILE,
    MEMORY_SERIES_FILE,
    CONDITIONS_FILE,
    *(each.table_file or "" for each in TABLE_METRICS.values()),
)
_VERDICTS = (GATE_MARKDOWN_FILE, JUNIT_FILE)
_ANSWERS = (PREDICTIONS_FILE, ANSWERS_FOLDER)
_WRITTEN_BY = {
    "run": _TIMINGS,
    "merge": _TIMINGS,
    "gate": (*_TIMINGS, *_VERDICTS, PAIRS_FILE, LONG_LIVED_FILE),
    "compare": _VERDICTS,
    "evaluate": (*_ANSWERS, "clusters.csv", RANKING_FILE),
    "predict": (*_ANSWERS, PICTURES_FOLDER),
}


def reserved_names(kind: str) -> tuple[str, ...]:
    """All that a run of this kind may write, or would be taken to have written."""
    return (*_READ_FROM_ANY_RUN, *_WRITTEN_BY[kind])
