"""`harness evaluate` and `harness predict`: every variant's answers on every target."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness.analysis import scoring
from harness.analysis.scoring import Row
from harness.boards.fleet import Board, check_ssh_settings
from harness.commands.run import record_on_targets
from harness.commands.steps.answers import Answers
from harness.commands.steps.output_check import fail_wrong_outputs
from harness.commands.steps.timing import plan_cell
from harness.datasets.labels import POLARITY_CLASSES
from harness.errors import MeasureError
from harness.files import write_csv
from harness.observer import Observer
from harness.plan.evaluation import Task, prepare_task
from harness.store.layout import ACCURACY_FILE, ANSWERS_FOLDER, CLUSTERS_FILE, PREDICTIONS_FILE, RANKING_FILE
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run
from harness.store.writer import RunWriter
from harness.workspace.folder import Workspace
from harness.workspace.selection import Selection, select_workloads

PREDICTION_COLUMNS = (
    *("target", "workload", "precision", "input", "label", "prediction"),
    *("score", "polarity", "image_polarity", "boxes"),
)


@dataclass
class Evaluation:
    run: Run
    answered: list[tuple[CellRecord, Task, Answers]] = field(default_factory=list)
    accuracy: list[Row] = field(default_factory=list)
    clusters: list[Row] = field(default_factory=list)

    def predictions(self) -> Iterator[Row]:
        for cell, task, answers in self.answered:
            classes = task.labels.classes if task.labels else task.workload.settings.classes
            classes = classes or (POLARITY_CLASSES if cell.pipeline == "polarity" else ())
            for position, answer in enumerate(answers):
                said = answer.get("class", answer.get("value"))
                yield (
                    answer
                    | cell.key._asdict()
                    | {
                        "label": classes[task.labels.items[position].label] if task.labels else None,
                        "prediction": classes[said] if isinstance(said, int) and 0 <= said < len(classes) else said,
                        "boxes": len(answer["boxes"]) if isinstance(answer.get("boxes"), list) else None,
                    }
                )


def evaluate(workspace: Workspace, selection: Selection, out: Path | None, observer: Observer, kind: str) -> Evaluation:
    """`kind` is evaluate, or predict for answers alone."""
    targets = workspace.targets(selection.targets)
    check_ssh_settings(targets)
    tasks = [
        prepare_task(workload, observer, limit=selection.max_inputs, scored=kind == "evaluate")
        for workload in select_workloads(workspace, selection)
    ]
    planned = [
        (plan_cell(target.name, variant, None), task)
        for target in targets
        for task in tasks
        for variant in task.variants.values()
    ]
    stored = {"selection": msgspec.to_builtins(selection)}
    writer = RunWriter.create(workspace, out, kind, stored, [cell for cell, _ in planned])
    evaluation = Evaluation(writer.run)

    def work(board: Board) -> None:
        own = [
            (number, cell, task) for number, (cell, task) in enumerate(planned, 1) if cell.target == board.target.name
        ]
        board.observer.expect(board.target.name, sum(cell.input_count for _, cell, _ in own))
        references: dict[str, Answers] = {}
        fail_wrong_outputs(board, [(cell, task.variants[cell.precision]) for _, cell, task in own])
        for number, cell, task in (each for each in own if not each[1].error):
            cell.answers_file = f"{ANSWERS_FOLDER}/{number}.jsonl"
            answers = Answers(writer.run.folder / cell.answers_file)
            evaluation.answered.append((cell, task, answers))
            try:
                answers.collect(board, task.variants[cell.precision])
                if kind == "evaluate":
                    _score(evaluation, cell, task, answers, references.get(cell.workload))
                cell.finished, cell.inference_s = True, answers.inference_s
                if cell.precision == "fp32":
                    references[cell.workload] = answers
            except MeasureError as error:
                cell.error = str(error)
            writer.save()

    try:
        variants = [variant for task in tasks for variant in task.variants.values()]
        record_on_targets(writer, targets, variants, observer, work)
    finally:
        _write_tables(evaluation)
    return evaluation


def _score(evaluation: Evaluation, cell: CellRecord, task: Task, answers: Answers, reference: Answers | None) -> None:
    names = cell.key._asdict()
    evaluation.accuracy.extend(names | row for row in scoring.score(task, cell.precision, answers, reference))
    if cell.pipeline == "polarity" and task.labels:
        evaluation.clusters.extend(names | row for row in scoring.cluster_rows(task.labels, answers))


def _write_tables(evaluation: Evaluation) -> None:
    order = {cell.key: position for position, cell in enumerate(evaluation.run.record.cells)}
    evaluation.answered.sort(key=lambda each: order[each[0].key])
    for rows in (evaluation.accuracy, evaluation.clusters):
        rows.sort(key=lambda row: order[CellKey(row["target"], row["workload"], row["precision"])])
    tables = {
        ACCURACY_FILE: (scoring.ACCURACY_COLUMNS, evaluation.accuracy),
        CLUSTERS_FILE: (scoring.CLUSTER_COLUMNS, evaluation.clusters),
        RANKING_FILE: (scoring.RANKING_COLUMNS, scoring.ranking_rows(evaluation.accuracy)),
    }
    for name, (columns, rows) in tables.items():
        if rows:
            write_csv(evaluation.run.folder / name, columns, ([row.get(key) for key in columns] for row in rows))
    predictions = ([row.get(key) for key in PREDICTION_COLUMNS] for row in evaluation.predictions())
    write_csv(evaluation.run.folder / PREDICTIONS_FILE, PREDICTION_COLUMNS, predictions)
